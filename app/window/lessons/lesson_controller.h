#pragma once

#include <QPointer>

#include "app/window/background_job.h"
#include "app/window/lessons/lesson_panel.h"
#include "widgets/start/start_page.h"

namespace mantissa {

class CompareController;
class DiskWorker;
class Document;
class EditorState;
class Pages;
class ProjectFiles;
class TrainingController;

/// The numbered title and the summary of each bundled lesson, for the Start page and the Lessons menu.
std::vector<StartCard> describeBundledLessons();

/// Runs a lesson. It carries out each step with the controls that a learner would use by hand, waits for any run or
/// sweep that the step starts, and gives the outcome to the LessonPanel.
class LessonController : public QObject {
    Q_OBJECT

public:
    LessonController(LessonPanel& panel, Document& document, EditorState& editor, ProjectFiles& files, DiskWorker& disk,
                     TrainingController& training, CompareController& compare, Pages& pages);

    bool isLessonOpen() const { return panel_.isVisible(); }
    /// `index` is into describeBundledLessons().
    void openBundled(size_t index);
    void begin(const Lesson& lesson);
    /// Whether the lesson may be closed. Asks the user if written answers would be lost.
    bool confirmLeaving();
    void exportLesson();
    /// While presenting, the card that a step points at has its page to itself.
    void setPresenting(bool isPresenting);

Q_SIGNALS:
    void exported(const QString& path);

private:
    void openFile(const Path& path);
    void close();
    /// Shows the page that holds `target`, and outlines its widget. With no target, only removes the outline.
    void highlight(std::optional<WatchTarget> target);
    /// Sets the window up for the panel's step, without doing it.
    void prepareStep();
    bool isOnLessonsProject() const;
    /// Count the window's own Run and fix buttons as doing a step that asks for the same.
    void onRunPressed();
    void onFixPressed();
    /// Throws InputError.
    void applySettingsOf(const LessonStep& step);
    void runStep(size_t index);
    void runAction(const LessonAction& action);
    void onTrainingEnded();
    /// `runs` is empty if the training failed or was stopped.
    void finishTrainingStep(const std::vector<int64_t>& runs);

    LessonPanel& panel_;
    Document& document_;
    EditorState& editor_;
    ProjectFiles& files_;
    DiskWorker& disk_;
    TrainingController& training_;
    CompareController& compare_;
    Pages& pages_;

    int64_t projectGeneration_ = 0;  // Equals Document::generation() while the lesson's project is the open one.
    bool isWaitingForRun_ = false, isWaitingForSweep_ = false;
    /// The runs of the lesson's latest training step. A FixOverflow step starts from these.
    std::vector<int64_t> lastRuns_;
    bool isPresenting_ = false;
    QPointer<QWidget> spotlight_, stage_;
    BackgroundJob job_;
};

}  // namespace mantissa
