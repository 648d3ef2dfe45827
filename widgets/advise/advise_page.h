#pragma once

#include <QComboBox>
#include <QDoubleSpinBox>
#include <QListWidget>

#include "engine/diagnostics/advisor/advisor.h"
#include "widgets/advise/trade_off_chart.h"
#include "widgets/common/card.h"
#include "widgets/compare/job_bar.h"
#include "widgets/compare/text_table_view.h"
#include "widgets/editor_state.h"

namespace mantissa {

/// The Advise page. It asks the advisor for the cheapest change that makes a policy safe, and shows the evidence.
class AdvisePage : public QWidget {
    Q_OBJECT

public:
    explicit AdvisePage(EditorState& editor);

    JobBar& jobBar() { return *job_; }
    /// Returns the variant to start from, with the target policy as its global policy. Throws InputError.
    Variant target() const;
    AdviceLimits limits() const;
    bool isAboutInference() const { return subject_->currentIndex() == 1; }

    void clear();
    /// Appends the outcome of one of the advisor's trials to the log.
    void addCandidateRun(const QString& text);
    void showAdvice(const Advice& advice);

Q_SIGNALS:
    /// The user wants the advised variant added to the project.
    void keepRequested(const mantissa::Variant& variant, bool widensLosses);

private:
    QWidget* makeSettingsCard();
    void showAdvisedPlan();
    /// Shows a plan of the curve in place of the advised one.
    void showPlan(size_t index);

    EditorState& editor_;
    Advice advice_;
    std::optional<Variant> shown_;
    QComboBox* subject_ = new QComboBox;
    QComboBox* policy_ = new QComboBox;
    QComboBox* start_ = new QComboBox;
    QDoubleSpinBox* tolerance_ = new QDoubleSpinBox;
    QSpinBox* seconds_ = new QSpinBox;
    QSpinBox* narrowShare_ = new QSpinBox;
    JobBar* job_ = new JobBar("advise", tr("Advise"));
    QLabel* summary_ = makeParagraph({}, "");
    QPushButton* keep_ = new QPushButton(tr("Add as a Variant"));
    TextTableView* evidence_ = new TextTableView("evidence", tr("Layers kept wider"));
    QListWidget* trials_ = new QListWidget;
    Card* curveCard_ = new Card(tr("Harm"));
    TradeOffChart* curve_ = new TradeOffChart;
    QLabel* noTrials_ = makeParagraph(tr("Each remedy that is tried, and how it did."));
};

}  // namespace mantissa
