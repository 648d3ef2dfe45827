#pragma once

#include <QComboBox>
#include <QDoubleSpinBox>
#include <QListWidget>

#include "engine/diagnostics/advisor/advisor.h"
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

    EditorState& editor_;
    std::optional<Variant> advised_;
    bool widensLosses_ = false;
    QComboBox* subject_ = new QComboBox;
    QComboBox* policy_ = new QComboBox;
    QComboBox* start_ = new QComboBox;
    QDoubleSpinBox* tolerance_ = new QDoubleSpinBox;
    QSpinBox* seconds_ = new QSpinBox;
    JobBar* job_ = new JobBar("advise", tr("Advise"));
    QLabel* summary_ = makeParagraph({}, "");
    QPushButton* keep_ = new QPushButton(tr("Add as a Variant"));
    TextTableView* evidence_ = new TextTableView("evidence", tr("Layers kept wider"));
    QListWidget* trials_ = new QListWidget;
    QLabel* noTrials_ = makeParagraph(tr("Each remedy that is tried, and how it did."));
};

}  // namespace mantissa
