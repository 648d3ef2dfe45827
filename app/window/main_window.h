#pragma once

#include <QMainWindow>
#include <QPointer>
#include <QStackedWidget>

#include "app/window/advise_controller.h"
#include "app/window/analysis_controller.h"
#include "app/window/compare_controller.h"
#include "app/window/decode_controller.h"
#include "app/window/dry_run_controller.h"
#include "app/window/lessons/lesson_panel.h"
#include "app/window/predict_commands.h"
#include "app/window/preview_controller.h"
#include "app/window/project_files.h"
#include "app/window/recovery.h"
#include "app/window/run_exports.h"
#include "app/window/run_follower.h"
#include "app/window/run_session.h"
#include "app/window/stored_runs.h"
#include "widgets/data/data_page.h"
#include "widgets/model/model_page.h"
#include "widgets/numbers/numbers_page.h"
#include "widgets/save_dialog.h"
#include "widgets/start/start_page.h"
#include "widgets/train/run_status_bar.h"
#include "widgets/train/train_page.h"

namespace mantissa {

/// Wires the pages to the document, the run and the store.
class MainWindow : public QMainWindow, public UsesFiles {
    Q_OBJECT

public:
    /// Opens on the first example.
    explicit MainWindow(const Path& store);
    ~MainWindow() override;

    /// Where it last was. The first time, it fills a screen that is too small for its usual size.
    void showOnScreen();

    Document& document() { return document_; }
    EditorState& editor() { return editor_; }
    ProjectFiles& files() { return files_; }
    void openStore(const Path& path);
    void beginLesson(const Lesson& lesson);
    std::vector<Path> filesInUse() const override;
    RunState runState() const { return session_.state(); }

protected:
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    static constexpr int kNoticeMilliseconds = 5000;

    std::vector<Offering> examplesOnOffer() const;
    void addPages();
    void addMenus();
    void addFileMenu();
    void addLessonMenu();
    void setPresenting(bool on);
    void connectDocument();
    void connectEditing();
    void connectRun();

    // main_window_store.cpp
    void connectStore();
    void connectStoreChanges();
    void showStored(const LoadedRuns& runs);
    void offerToResume(const std::vector<RunLog>& runs);
    /// `request` is made off the window's thread.
    void goOn(const std::function<TrainingRequest()>& request);
    void resume(int64_t run);
    void fork(const RunLog& run);
    void confirmDeletion(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    void browseStores();
    std::vector<int64_t> shownRuns() const;
    /// Those that are ticked while the Compare page is in front, and otherwise the Train page's.
    std::vector<int64_t> runsToExport() const;
    void exportShownRuns();

    // main_window_insight.cpp
    void connectInsight();
    void fix(size_t run, const EventRecord& event);
    void keepVariant(Variant variant);

    // main_window_lessons.cpp
    static std::vector<Offering> lessonsOnOffer();
    void connectLessons();
    void openLessonFile(const Path& path);
    /// Asks first, if written answers would be lost.
    bool mayLeaveLesson();
    void watch(std::optional<Watched> part);
    void doLessonStep(size_t index);
    void act(const LessonAction& action);
    void finishLessonStep(const std::vector<int64_t>& runs);
    void exportLesson();

    /// Empty, or else with a model for the data.
    void startProject(const DataSpec& source = {});
    void takeDrop(const std::vector<Path>& paths);
    /// For the variants that are ticked. Throws InputError if none is.
    TrainingRequest requestedTraining() const;
    void startRun(bool singleStep);
    void launch(TrainingRequest request, bool singleStep);
    void showPage(QWidget* page);
    void showStatus();
    /// For work of one batch, which is not worth opening a GPU for. A run that is going keeps the other cores.
    BackendChoice sideBackend() const { return {"cpu", runState() == RunState::Idle ? 0 : 1}; }

    Document document_;
    EditorState editor_;
    AnalysisController studies_{document_, editor_};
    DryRunController trials_{editor_, [this] { return sideBackend(); }};
    Recovery recovery_{document_};
    DiskWorker disk_;
    ProjectFiles files_{document_, disk_, this};
    StoredRuns store_;
    RunExports exports_{this};
    RunSession session_;
    LatestTraining training_{document_};
    PredictCommands predictions_{editor_, training_,
                                 [this] { return BackendChoice{runBar_->backend(), sideBackend().threads}; }, this};
    int64_t offeredRun_ = 0;
    std::vector<Project> examples_ = exampleProjects();
    std::vector<Offering> lessons_ = lessonsOnOffer();
    int64_t lessonGeneration_ = 0;  // The document's, for as long as it holds the lesson's project.
    bool lessonAwaitsRun_ = false, lessonAwaitsSweep_ = false;
    std::vector<int64_t> lessonRuns_;
    BackgroundJob lessonJob_;
    QPointer<QWidget> spotlight_;
    bool mayClose_ = false;
    QString refusal_;  // Of the last edit that was refused. The next that is made clears it away.

    RunToolBar* runBar_;
    QToolBar* pageBar_ = new QToolBar(tr("Pages"));
    RunStatusBar* status_ = new RunStatusBar;
    ProblemBar* problem_ = new ProblemBar(true);
    OfferBar* editsOffer_ = new OfferBar({"restoreEdits", tr("Restore Them")}, {"discardEdits", tr("Discard Them")});
    OfferBar* resumeOffer_ = new OfferBar({"resumeOffered", tr("Resume It")}, {"leaveOffered", tr("Leave It")});
    QStackedWidget* pages_ = new QStackedWidget;
    LessonPanel* lesson_ = new LessonPanel;
    StartPage* start_ = new StartPage(examplesOnOffer(), lessons_);
    ModelPage* model_ = new ModelPage(editor_);
    DataPage* data_ = new DataPage(editor_);
    TrainPage* train_ = new TrainPage;
    DecodePage* decode_ = new DecodePage;
    ComparePage* compare_ = new ComparePage;
    AdvisePage* advise_ = new AdvisePage(editor_);
    NumbersPage* numbers_ = new NumbersPage;
    RunFollower follower_{*train_};
    DecodeController decodings_{editor_, *decode_, [this] { return sideBackend(); }};
    PreviewController previews_{data_->preview(), disk_,
                                [this] { return BackendChoice{runBar_->backend(), sideBackend().threads}; }};
    CompareController comparisons_{*compare_, store_.path(), [this] { return requestedTraining(); },
                                   [this] { return BackendChoice{runBar_->backend()}; }};
    AdviseController advisings_{editor_, *advise_, [this] { return BackendChoice{runBar_->backend()}; }};
};

}  // namespace mantissa
