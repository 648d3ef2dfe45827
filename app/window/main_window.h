#pragma once

#include <QMainWindow>

#include "app/window/advise_controller.h"
#include "app/window/analysis_controller.h"
#include "app/window/compare_controller.h"
#include "app/window/crash_recovery.h"
#include "app/window/decode_controller.h"
#include "app/window/dry_run_controller.h"
#include "app/window/lessons/lesson_controller.h"
#include "app/window/next_step_controller.h"
#include "app/window/pages.h"
#include "app/window/predict_commands.h"
#include "app/window/predict_controller.h"
#include "app/window/presentation.h"
#include "app/window/preview_controller.h"
#include "app/window/project_controller.h"
#include "app/window/project_files.h"
#include "app/window/stored_runs_controller.h"
#include "app/window/training_controller.h"
#include "widgets/model/layer_finder.h"
#include "widgets/save_dialog.h"
#include "widgets/train/run_status_bar.h"

namespace mantissa {

/// Owns the document, the pages and their controllers, and wires them together.
class MainWindow : public QMainWindow, public InputFileUser {
    Q_OBJECT

public:
    /// Opens with the first example project.
    explicit MainWindow(const Path& store);
    ~MainWindow() override;

    /// Shows the window with its saved geometry. If none is saved, it is maximised on a screen that is too small for
    /// its default size. It shows the Start page, unless something has been opened.
    void showOnScreen();

    Document& document() { return document_; }
    EditorState& editor() { return editor_; }
    ProjectFiles& files() { return files_; }
    /// Opens a store, or a watched job's log.
    void openRuns(const Path& path) { storedRunsController_.open(path); }
    void showRun(int64_t id) { store_.load({id}); }
    void beginLesson(const Lesson& lesson) { lessonController_.begin(lesson); }
    std::vector<Path> filesInUse() const override;
    RunState runState() const { return trainingController_.state(); }

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    void addWidgets();
    void addMenus();
    void connectFiles();
    void connectControllers();
    void connectMessages();

    /// The back end for work that may overlap with training. It has one thread during a run, and otherwise all of them.
    BackendChoice sideBackend(const std::string& name) const { return {name, trainingController_.isIdle() ? 0 : 1}; }
    /// The back end for work on a single batch, which is not worth initialising a GPU for.
    BackendChoice cpuSideBackend() const { return sideBackend("cpu"); }
    BackendChoice chosenSideBackend() const { return sideBackend(runBar_->backend()); }

    // The order of members matters. Each may use those above it, and since Qt calls slots in the order in which they
    // were connected, each sees a signal after those above it have.
    Document document_;
    EditorState editor_;
    AnalysisController analysisController_{document_, editor_};
    DryRunController dryRunController_{editor_, [this] { return cpuSideBackend(); }};
    CrashRecovery recovery_{document_};  // Outlives disk_, so that its copy is deleted only after any pending save.
    DiskWorker disk_;
    ProjectFiles files_{document_, disk_, this};
    StoredRuns store_;
    std::vector<Project> examples_ = exampleProjects();
    std::vector<StartCard> bundledLessons_ = describeBundledLessons();

    RunToolBar* runBar_ = new RunToolBar(backendStatuses());
    RunStatusBar* statusBar_ = new RunStatusBar;
    ProblemBar* problemBar_ = new ProblemBar(true);
    OfferBar* recoveryOffer_ = new OfferBar({"restoreEdits", tr("Restore Them")}, {"discardEdits", tr("Discard Them")});
    OfferBar* resumeOffer_ = new OfferBar({"resumeOffered", tr("Resume It")}, {"leaveOffered", tr("Leave It")});
    LessonPanel* lessonPanel_ = new LessonPanel;
    Pages pages_{editor_, examples_, bundledLessons_};

    TrainingController trainingController_{document_, editor_, files_, store_, disk_, pages_, *runBar_, *statusBar_};
    ProjectController projectController_{document_, editor_, files_, analysisController_, pages_, *problemBar_};
    PredictCommands predictCommands_{editor_, trainingController_.weightsTracker(),
                                     [this] { return chosenSideBackend(); }, this};
    PredictController predictController_{editor_, trainingController_, pages_, [this] { return cpuSideBackend(); }};
    DecodeController decodeController_{editor_, *pages_.decode, [this] { return cpuSideBackend(); }};
    PreviewController previewController_{pages_.data->preview(), disk_, [this] { return chosenSideBackend(); }};
    CompareController compareController_{*pages_.compare, store_.path(),
                                         [this] { return trainingController_.currentRequest(); },
                                         [this] { return trainingController_.backend(); }};
    AdviseController adviseController_{editor_, *pages_.advise, [this] { return trainingController_.backend(); }};
    NextStepController nextStepController_{editor_, projectController_, trainingController_, compareController_,
                                           pages_};
    StoredRunsController storedRunsController_{store_,        files_, trainingController_, compareController_, pages_,
                                               *resumeOffer_, this};
    LessonController lessonController_{*lessonPanel_,       document_,          editor_, files_, disk_,
                                       trainingController_, compareController_, pages_};

    LayerFinder finder_{editor_, this};
    Presentation presentation_{this, *lessonPanel_, pages_.toolBar()};
    bool isCloseConfirmed_ = false;
};

}  // namespace mantissa
