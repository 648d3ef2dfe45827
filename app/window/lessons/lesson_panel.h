#pragma once

#include <QLayout>
#include <QLineEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QScrollArea>

#include "app/lessons/claims.h"
#include "widgets/common/labels.h"

namespace mantissa {

/// The side panel that shows one step of a lesson at a time. It keeps the learner's answers and each step's outcome.
/// LessonController carries the steps out.
class LessonPanel : public QFrame {
    Q_OBJECT

public:
    LessonPanel();

    const Lesson& lesson() const { return lesson_; }
    const LessonProgress& work() const { return work_; }
    /// Counts only written answers: multiple-choice predictions are discarded without asking.
    bool hasUnsavedAnswers() const { return hasUnsavedAnswers_; }
    void markSaved() { hasUnsavedAnswers_ = false; }

    void begin(Lesson lesson);
    size_t currentStep() const { return step_; }
    /// Goes forward or back by so many steps, if the lesson has that step.
    void turn(int steps);
    /// The step whose action is running, if any.
    std::optional<size_t> busyStep() const { return busyStep_; }
    void setBusy(size_t step);
    /// finish() and fail() each end the running action.
    void finish(ActionOutcome outcome);
    void fail(const QString& error);

Q_SIGNALS:
    void stepShown();
    void actionRequested(size_t step);
    void exportRequested();
    void restartRequested();
    void closeRequested();

private:
    QLayout* makeHeader();
    QLayout* makeFooter();
    void goToStep(size_t step);
    void showStep();
    void addQuestion(QVBoxLayout* layout);
    void addOutcome(QVBoxLayout* layout);
    void addExportControls(QVBoxLayout* layout);
    void refreshButtons();

    Lesson lesson_;
    LessonProgress work_;
    size_t step_ = 0;
    std::optional<size_t> busyStep_;
    QString error_;  // Why the current step's action failed.
    bool hasUnsavedAnswers_ = false;

    QLabel* title_ = makeParagraph({}, "heading");
    QLabel* stepLabel_ = makeLabel({}, "faint");
    QProgressBar* progress_ = new QProgressBar;
    QScrollArea* scrollArea_ = new QScrollArea;
    QPushButton* actionButton_ = new QPushButton;
    QPushButton* backButton_ = new QPushButton(tr("Back"));
    QPushButton* nextButton_ = new QPushButton(tr("Next"));
};

}  // namespace mantissa
