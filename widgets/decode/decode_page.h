#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QMenu>
#include <QPushButton>
#include <QSlider>
#include <QSpinBox>
#include <QTimer>

#include "widgets/common/message_bars.h"
#include "widgets/decode/answer_view.h"
#include "widgets/decode/candidate_chart.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// The Decode page. It takes a prompt, and shows step by step what each variant and the float32 twin generate from it.
class DecodePage : public QWidget {
    Q_OBJECT

public:
    /// Keeps a reference to `palette`.
    explicit DecodePage(const VariantPalette& palette);

    QString text() const { return prompt_->text(); }
    int64_t length() const { return length_->value(); }
    /// Sets the prompt, unless the user has typed one.
    void suggest(const QString& text);
    void resetForNewProject();

    /// `keepable` names the variants whose weights can be kept in the project.
    void showModel(bool translates, TextUnit unit, const QString& origin, const QStringList& keepable);
    /// A result that is not complete is shown as far as it goes.
    void showResult(DecodeResult decodeResult);
    void showNothing(const QString& reason);
    void showProblem(const QString& problem);
    void showBusy(bool busy) { busy_->setVisible(busy); }

Q_SIGNALS:
    /// Emitted when the prompt or the length changes, and when the page comes into view.
    void textChanged();
    /// Another page has taken its place.
    void hidden();
    /// The user wants this variant's trained weights to become the project's.
    void keepRequested(size_t variant);

protected:
    bool event(QEvent* event) override;

private:
    QWidget* makeAnswerCard();
    void setUnit(TextUnit unit);
    void connectPlot();
    void writeAnswers();
    void plotErrors();
    void showStep();
    void fitPlot();

    const VariantPalette& palette_;
    std::optional<DecodeResult> result_;
    std::vector<SeriesStyle> styles_;
    TextUnit unit_ = TextUnit::Character;
    bool userHasTyped_ = false;
    int64_t plottedSteps_ = 0;
    QTimer playbackTimer_;

    QLabel* weightsOrigin_ = makeParagraph({});
    QPushButton* keep_ = new QPushButton(tr("Keep the Weights") + "   ");  // The spaces clear the menu's arrow.
    QLineEdit* prompt_ = new QLineEdit;
    QSpinBox* length_ = new QSpinBox;
    ProblemBar* problem_ = new ProblemBar(false);
    QLabel *busy_ = makeLabel(tr("Decoding…"), "faint"), *method_ = makeLabel({}, "faint"),
           *stepLabel_ = makeLabel({}, "faint");
    AnswerView* answers_ = new AnswerView;
    QSlider* step_ = new QSlider(Qt::Horizontal);
    Card* candidatesCard_ = new Card(tr("The likeliest characters"));
    CandidateChart* candidates_ = new CandidateChart;
    QComboBox* layer_ = new QComboBox;
    StepPlot* errors_ =
        new StepPlot(tr("The state's error against float32"), tr("Relative error"), StepPlot::Kind::Magnitude);
};

}  // namespace mantissa
