#pragma once

#include <QLineEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QScrollArea>

#include "app/lessons/work.h"
#include "widgets/parts.h"

namespace mantissa {

/// One step of a lesson at a time, beside the pages. It keeps the learner's answers, and what each step showed.
class LessonPanel : public QFrame {
    Q_OBJECT

public:
    LessonPanel();

    const Lesson& lesson() const { return lesson_; }
    const LessonWork& work() const { return work_; }
    /// Predictions are not worth a question before they are thrown away, but sentences are.
    bool hasUnsavedWriting() const { return hasUnsavedWriting_; }
    void markSaved() { hasUnsavedWriting_ = false; }

    void begin(Lesson lesson);
    /// The step whose action is going on, if any.
    std::optional<size_t> busyStep() const { return busyStep_; }
    void setBusy(size_t step);
    /// Each ends that action.
    void finish(Outcome outcome);
    void fail(const QString& why);

Q_SIGNALS:
    void watchRequested(std::optional<mantissa::Watched> part);
    void actionRequested(size_t step);
    void exportRequested();
    void restartRequested();
    void closeRequested();

private:
    QLayout* makeHeader();
    QLayout* makeFooter();
    void turnTo(size_t step);
    void showStep();
    void addQuestion(QVBoxLayout* layout);
    void addAction(QVBoxLayout* layout);
    void addEnding(QVBoxLayout* layout);
    void refreshButtons();

    Lesson lesson_;
    LessonWork work_;
    size_t step_ = 0;
    std::optional<size_t> busyStep_;
    QString failure_;  // Of the step that is shown.
    bool hasUnsavedWriting_ = false;

    QLabel* title_ = makeParagraph({}, "heading");
    QLabel* place_ = makeLabel({}, "faint");
    QProgressBar* progress_ = new QProgressBar;
    QScrollArea* scroller_ = new QScrollArea;
    QPushButton* action_ = new QPushButton;
    QPushButton* back_ = new QPushButton(tr("Back"));
    QPushButton* next_ = new QPushButton(tr("Next"));
};

}  // namespace mantissa
