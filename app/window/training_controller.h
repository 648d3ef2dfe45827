#pragma once

#include "app/window/live_runs.h"
#include "app/window/run_follower.h"
#include "app/window/trained_weights_tracker.h"

namespace mantissa {

class Pages;
class ProjectFiles;
class RunStatusBar;

/// Starts, pauses, stops and fixes the live run, and decides which runs the Train page and the status bar show.
class TrainingController : public QObject {
    Q_OBJECT

public:
    TrainingController(const Document& document, const EditorState& editor, const ProjectFiles& files,
                       StoredRuns& store, DiskWorker& disk, Pages& pages, RunToolBar& toolBar, RunStatusBar& statusBar);

    RunState state() const { return live_.state(); }
    bool isIdle() const { return state() == RunState::Idle; }
    const TrainedWeightsTracker& weightsTracker() const { return weightsTracker_; }
    const Path& storePath() const { return store_.path(); }
    /// The back end chosen in the tool bar.
    BackendChoice backend() const { return {toolBar_.backend()}; }
    /// What the Run button would train: the open project's ticked variants. Throws InputError if none is ticked.
    TrainingRequest currentRequest() const;
    /// The ids of the runs on the Train page.
    std::vector<int64_t> shownRuns() const;

    /// Ticks these variants in the tool bar, and no others.
    void selectVariants(const std::vector<std::string>& names) { toolBar_.tickOnly(names); }
    /// Does what the Run button does while idle.
    void startNewRun(bool singleStep);
    /// Call only while idle. With `singleStep`, the run pauses after its first step.
    void launch(TrainingRequest request, bool singleStep);
    /// Resumes, forks or fixes a stored run. `loadRequest` reads the store, and so is called on the disk worker.
    void launchFromStore(const std::function<TrainingRequest()>& loadRequest);
    void resume(int64_t run);
    /// Promotes the layer that overflowed in `event` to float32: in place if the run is live, and otherwise in a new
    /// run that starts from the overflow snapshot. `index` is into the Train page's runs.
    void fixOverflow(size_t index, const EventRecord& event);
    /// See RunSession::setThrottled().
    void setThrottled(bool throttled) { live_.setThrottled(throttled); }

    /// Puts stored runs on the Train page, unless it shows a live run.
    void showStoredRuns(const LoadedRuns& runs);
    /// Empties the Train page, unless it shows a live run.
    void clearStoredRuns();

Q_SIGNALS:
    /// Run was pressed while idle. The project may still be changed for that run.
    void runPressed();
    /// A run that has ended is about to be fixed, with no other training.
    void aboutToFix();
    void aboutToStart();
    /// Emitted after the tool bar and the status bar have been updated.
    void stateChanged(mantissa::RunState state);
    void textModelTrained(const std::shared_ptr<const mantissa::TrainedText>& text);
    /// Run was pressed, but the project needs an edit before it can be trained.
    void projectRefused(const QString& reason);
    void failed(const QString& message);
    /// Any error message on show is out of date.
    void errorCleared();

private:
    void connectToolBar();
    void connectSession();
    void onProjectReplaced();
    void onStateChanged(RunState state);
    void setUpChangeBar(const TrainingRequest& request);
    /// The ticks are the user's and not the project's, so they are kept in the settings, by the project's file.
    void saveTicks() const;
    QString ticksKey() const;
    void updateStatusBar();

    const Document& document_;
    const ProjectFiles& files_;
    StoredRuns& store_;
    DiskWorker& disk_;
    Pages& pages_;
    TrainPage& page_;
    RunToolBar& toolBar_;
    RunStatusBar& statusBar_;

    LiveRuns live_{page_};
    TrainedWeightsTracker weightsTracker_{document_};
    RunFollower follower_{page_};
};

}  // namespace mantissa
