#include "app/window/training_controller.h"

#include "app/window/pages.h"
#include "app/window/project_files.h"
#include "engine/training/preflight_checks.h"
#include "widgets/common/qt_strings.h"
#include "widgets/train/run_status_bar.h"

namespace mantissa {

TrainingController::TrainingController(const Document& document, const ProjectFiles& files, StoredRuns& store,
                                       DiskWorker& disk, Pages& pages, RunToolBar& toolBar, RunStatusBar& statusBar)
    : document_(document),
      files_(files),
      store_(store),
      disk_(disk),
      pages_(pages),
      page_(*pages.train),
      toolBar_(toolBar),
      statusBar_(statusBar) {
    connect(&document, &Document::changed, this, [this] { toolBar_.setVariants(document_.project().variants, false); });
    connect(&document, &Document::replaced, this, &TrainingController::onProjectReplaced);
    connectToolBar();
    connectSession();
    connect(&follower_, &RunFollower::advanced, this, &TrainingController::updateStatusBar);
    connect(&page_, &TrainPage::fixRequested, this, &TrainingController::fixOverflow);
}

void TrainingController::connectToolBar() {
    for (const QAction* action : {toolBar_.run, toolBar_.step}) {
        connect(action, &QAction::triggered, this, [this, singleStep = action == toolBar_.step] {
            files_.commitTypedText();
            if (isIdle()) return startNewRun(singleStep);
            page_.changeBar().requestLearningRate();
            singleStep ? session_.singleStep() : session_.resume();
        });
    }
    connect(toolBar_.pause, &QAction::triggered, &session_, &RunSession::pause);
    connect(toolBar_.stop, &QAction::triggered, &session_, &RunSession::stop);
}

void TrainingController::connectSession() {
    connect(&session_, &RunSession::started, this, [this](const LoadedRuns& runs) {
        weightsTracker_.onRunsStarted(*runs);
        page_.showRuns(std::move(*runs));
        updateStatusBar();
    });
    connect(&session_, &RunSession::recorded, &page_, &TrainPage::append);
    connect(&session_, &RunSession::recorded, this, &TrainingController::updateStatusBar);
    connect(&session_, &RunSession::textModelTrained, this, &TrainingController::textModelTrained);
    connect(&session_, &RunSession::failed, this, &TrainingController::failed);
    connect(&session_, &RunSession::stateChanged, this, &TrainingController::onStateChanged);
    connect(&page_.changeBar(), &RunChangeBar::changeRequested, &session_, &RunSession::change);
}

void TrainingController::onProjectReplaced() {
    toolBar_.setVariants(document_.project().variants, true);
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
    session_.start(std::move(request), singleStep);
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

void TrainingController::fixOverflow(size_t index, const EventRecord& event) {
    const RunLog& run = page_.runs().at(index);
    if (!isIdle()) {
        if (run.totals.status != RunStatus::Running || state() == RunState::Stopping) return;
        session_.change({.layersToFix = {{index, event.layer}}});
        return session_.resume();
    }
    if (run.totals.status == RunStatus::Running)
        return Q_EMIT failed(tr("Another process is still training this run. It can be fixed here once it has ended."));
    const std::optional<int64_t> step = run.overflowSnapshotFor(event);
    if (!step) return;
    launchFromStore([path = store_.path(), id = run.info.id, step = *step, choice = backend()] {
        return requestToFixAtStep(path, id, step, choice);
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
