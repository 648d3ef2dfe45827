#include "app/window/training_controller.h"

#include <QSettings>
#include <QUrl>
#include <thread>

#include "app/window/pages.h"
#include "app/window/project_files.h"
#include "app/window/qt_paths.h"
#include "engine/training/preflight_checks.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/run_status_bar.h"

namespace mantissa {
namespace {

/// The page hears of a run's end before the store has been given all of it.
void awaitEndInStore(const Path& path, int64_t run) {
    constexpr int kTries = 200;
    Store store(path, Store::Access::Existing);
    for (int i = 0; i < kTries && store.summary(run).totals.status == RunStatus::Running; ++i)
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

}  // namespace

TrainingController::TrainingController(const Document& document, const EditorState& editor, const ProjectFiles& files,
                                       StoredRuns& store, DiskWorker& disk, Pages& pages, RunToolBar& toolBar,
                                       RunStatusBar& statusBar)
    : document_(document),
      files_(files),
      store_(store),
      disk_(disk),
      pages_(pages),
      page_(*pages.train),
      toolBar_(toolBar),
      statusBar_(statusBar) {
    connect(&document, &Document::changed, this, [this, &editor] {
        toolBar_.setVariants(document_.project().variants, false);
        toolBar_.showMarkers(editor.palette());
    });
    connect(&toolBar, &RunToolBar::ticksChanged, this, &TrainingController::saveTicks);
    connect(&files, &ProjectFiles::recentFilesChanged, this, &TrainingController::saveTicks);  // It has a new file.
    connect(&document, &Document::replaced, this, &TrainingController::onProjectReplaced);
    connectToolBar();
    connectSession();
    connect(&follower_, &RunFollower::advanced, this, &TrainingController::updateStatusBar);
}

void TrainingController::connectToolBar() {
    for (const QAction* action : {toolBar_.run, toolBar_.step}) {
        connect(action, &QAction::triggered, this, [this, singleStep = action == toolBar_.step] {
            files_.commitTypedText();
            if (isIdle()) {
                Q_EMIT runPressed();
                return startNewRun(singleStep);
            }
            page_.changeBar().requestLearningRate();
            singleStep ? live_.singleStep() : live_.resume();
        });
    }
    connect(toolBar_.pause, &QAction::triggered, &live_, &LiveRuns::pause);
    connect(toolBar_.stop, &QAction::triggered, &live_, &LiveRuns::stop);
}

void TrainingController::connectSession() {
    connect(&live_, &LiveRuns::started, this,
            [this](const std::vector<RunLog>& runs) { weightsTracker_.onRunsStarted(runs); });
    connect(&live_, &LiveRuns::advanced, this, &TrainingController::updateStatusBar);
    connect(&live_, &LiveRuns::textModelTrained, this, &TrainingController::textModelTrained);
    connect(&live_, &LiveRuns::failed, this, &TrainingController::failed);
    connect(&live_, &LiveRuns::stateChanged, this, &TrainingController::onStateChanged);
    connect(&page_.changeBar(), &RunChangeBar::changeRequested, &live_, &LiveRuns::change);
}

QString TrainingController::ticksKey() const {
    return "ticks/" + QUrl::toPercentEncoding(toString(std::filesystem::absolute(document_.path())));
}

void TrainingController::saveTicks() const {
    if (document_.path().empty()) return;
    QStringList names;
    for (const size_t index : toolBar_.tickedVariants()) names << qs(document_.project().variants.at(index).name);
    QSettings().setValue(ticksKey(), names);
}

void TrainingController::onProjectReplaced() {
    toolBar_.setVariants(document_.project().variants, true);
    if (!document_.path().empty()) {
        std::vector<std::string> ticked;
        for (const QString& name : QSettings().value(ticksKey()).toStringList()) ticked.push_back(name.toStdString());
        toolBar_.tickOnly(ticked);
    }
    follower_.stop();
    if (isIdle())
        page_.showNothing(titleOf(document_.project()),
                          tr("Press Run to train the ticked variants beside a float32 twin."));
    updateStatusBar();
}

void TrainingController::onStateChanged(RunState state) {
    toolBar_.setState(state);
    page_.changeBar().setVisible(state == RunState::Paused);
    updateStatusBar();
    if (state == RunState::Idle) {
        weightsTracker_.onRunsEnded();
        store_.list();
    }
    Q_EMIT stateChanged(state);
}

TrainingRequest TrainingController::currentRequest() const {
    TrainingRequest request{document_.project(), store_.path(), backend()};
    request.project.title = titleOf(request.project).toStdString();
    request.twin = toolBar_.twin->isChecked();
    request.checkpoints.isOn = toolBar_.backups->isChecked();
    request.project.variants.clear();
    for (const size_t index : toolBar_.tickedVariants())
        request.project.variants.push_back(document_.project().variants.at(index));
    if (request.project.variants.empty()) refuse("tick at least one variant in the toolbar.");
    return request;
}

std::vector<int64_t> TrainingController::shownRuns() const {
    std::vector<int64_t> ids;
    for (const RunLog& run : page_.runs()) ids.push_back(run.info.id);
    return ids;
}

void TrainingController::startNewRun(bool singleStep) {
    if (toolBar_.tickedVariants().empty())
        return Q_EMIT failed(tr("Tick at least one variant in the toolbar, then press Run."));
    TrainingRequest request = currentRequest();
    if (const auto error = whyRefused([&] { checkTrainable(request.project); })) {
        const bool needsData = request.project.data.empty() && !request.project.graph.nodes.empty();
        pages_.show(needsData ? static_cast<QWidget*>(pages_.data) : pages_.model);
        return Q_EMIT projectRefused(asSentence(*error));
    }
    launch(std::move(request), singleStep);
}

void TrainingController::launch(TrainingRequest request, bool singleStep) {
    follower_.stop();
    Q_EMIT errorCleared();
    statusBar_.clearMessage();
    page_.showNothing(qs(request.project.title), tr("The plots begin with the first step."));
    setUpChangeBar(request);
    pages_.show(&page_);
    Q_EMIT aboutToStart();
    weightsTracker_.onRunsRequested(request);
    live_.start(std::move(request), singleStep);
}

void TrainingController::setUpChangeBar(const TrainingRequest& request) {
    RunChangeBar& bar = page_.changeBar();
    bar.setRun(request.project.graph, request.project.variants);
    if (request.fixFrom) bar.setPolicies(0, request.fixFrom->overflowSnapshot.policies);
    for (size_t i = 0; request.resumeFrom && i < request.resumeFrom->checkpoints.size(); ++i) {
        const auto change = request.changes.find(request.resumeFrom->step());
        const bool isChanged = change != request.changes.end() && change->second.policies.contains(i);
        bar.setPolicies(i, isChanged ? change->second.policies.at(i) : request.resumeFrom->checkpoints[i].policies);
    }
}

void TrainingController::launchFromStore(const std::function<TrainingRequest()>& loadRequest) {
    if (!isIdle()) return Q_EMIT failed(tr("A run is still going. Stop it first."));
    disk_.run([this, loadRequest] {
        return [this, request = std::make_shared<TrainingRequest>(loadRequest())] {
            if (isIdle()) launch(std::move(*request), false);
        };
    });
}

void TrainingController::resume(int64_t run) {
    launchFromStore([path = store_.path(), run] { return requestToResume(path, std::to_string(run), {}); });
}

void TrainingController::fixOverflow(size_t index, const EventRecord& event) {
    if (state() == RunState::Stopping) return;
    const RunLog& run = page_.runs().at(index);
    if (run.totals.status == RunStatus::Running) {
        if (live_.fixInPlace(index, event.layer)) return;
        return Q_EMIT failed(tr("Another process is still training this run. It can be fixed here once it has ended."));
    }
    const std::optional<int64_t> step = run.overflowSnapshotFor(event);
    if (!step) return;
    disk_.run([this, path = store_.path(), id = run.info.id, step = *step, choice = backend()] {
        awaitEndInStore(path, id);
        return [this, id, request = std::make_shared<TrainingRequest>(requestToFixAtStep(path, id, step, choice))] {
            if (isIdle()) {
                Q_EMIT aboutToFix();
                return launch(std::move(*request), false);
            }
            if (std::ranges::count(shownRuns(), id) == 0) return;
            live_.resume();
            live_.start(std::move(*request), false);
        };
    });
}

void TrainingController::showStoredRuns(const LoadedRuns& runs) {
    if (!isIdle())
        return Q_EMIT failed(tr("The Train page is showing a run that is still going. Stop it to look at another."));
    Q_EMIT errorCleared();
    page_.showRuns(std::move(*runs));
    follower_.follow(store_.path());
    updateStatusBar();
    pages_.show(&page_);
}

void TrainingController::clearStoredRuns() {
    if (!isIdle()) return;
    follower_.stop();
    page_.showNothing(titleOf(document_.project()), tr("Press Run, or choose a run on the Start page."));
    updateStatusBar();
}

void TrainingController::updateStatusBar() {
    statusBar_.showRuns(page_.runs(), state());
}

}  // namespace mantissa
