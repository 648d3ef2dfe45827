#include "app/window/stored_runs_controller.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QSettings>

#include "app/jobs/trained_model.h"
#include "app/window/compare_controller.h"
#include "app/window/pages.h"
#include "app/window/project_files.h"
#include "app/window/qt_paths.h"
#include "app/window/training_controller.h"
#include "engine/runs/watched/job_log.h"
#include "widgets/common/qt_strings.h"
#include "widgets/save_dialog.h"
#include "widgets/start/run_dialogs.h"

namespace mantissa {
namespace {

constexpr int kPollMilliseconds = 2000;
constexpr const char* kDeclinedOfferKey = "interruptedRunLeft";

/// Identifies one interruption of one run, across all stores.
QString interruptionId(const RunLog& run) {
    return qs(fmt::format("{} {} {}", run.info.id, run.info.started, run.totals.steps));
}

}  // namespace

StoredRunsController::StoredRunsController(StoredRuns& store, ProjectFiles& files, TrainingController& training,
                                           CompareController& compare, Pages& pages, OfferBar& resumeOffer,
                                           QWidget* window)
    : store_(store),
      files_(files),
      training_(training),
      compare_(compare),
      pages_(pages),
      resumeOffer_(resumeOffer),
      window_(window) {
    connectStore();
    connectRunList();
    connectResumeOffer();
    connectExports();
    // The runs that have just ended are the ones to compare.
    connect(&training, &TrainingController::stateChanged, this, [this](RunState state) {
        const std::vector<int64_t> ids = training_.shownRuns();
        if (state == RunState::Idle && !ids.empty()) pages_.compare->picker().choose(ids);
    });
}

void StoredRunsController::connectStore() {
    connect(&store_, &StoredRuns::listed, &pages_.start->runs(), &RunList::setRuns);
    connect(&store_, &StoredRuns::listed, this, &StoredRunsController::updateResumeOffer);
    connect(&store_, &StoredRuns::listed, &pages_.compare->picker(), &RunPicker::setRuns);
    connect(&store_, &StoredRuns::loaded, &training_, &TrainingController::showStoredRuns);
    connect(&store_, &StoredRuns::opened, this, &StoredRunsController::onStoreOpened);
    connect(&store_, &StoredRuns::logFailed, this,
            [this](const std::string& error) { Q_EMIT failed(asSentence(error)); });
    connect(&store_, &StoredRuns::removed, this, [this](const std::vector<int64_t>& ids, bool onlyCheckpoints) {
        const std::vector<int64_t> shown = training_.shownRuns();
        const bool isShown = std::ranges::find_first_of(ids, shown) != ids.end();
        if (!onlyCheckpoints && isShown) training_.clearStoredRuns();
    });

    connect(&compare_, &CompareController::storeChanged, &store_, &StoredRuns::list);
    connect(&pages_, &Pages::shown, this, [this](const QWidget* page) {
        if (page == pages_.start || page == pages_.compare) store_.list();
    });
    // Other processes add runs too.
    connect(&pollTimer_, &QTimer::timeout, this, [this] {
        if (pages_.start->isVisible()) store_.poll();
    });
    pollTimer_.start(kPollMilliseconds);
}

void StoredRunsController::connectRunList() {
    const RunList* const list = &pages_.start->runs();
    connect(list, &RunList::showRequested, &store_, &StoredRuns::load);
    connect(list, &RunList::projectRequested, this, [this](int64_t id) { files_.open(store_.projectLoader(id)); });
    connect(list, &RunList::trainedModelRequested, this, [this](int64_t id) {
        files_.open([path = store_.path(), id] {
            Store store(path, Store::Access::Existing);
            return loadTrainedProject(store, id);
        });
    });
    connect(list, &RunList::resumeRequested, &training_, &TrainingController::resume);
    connect(list, &RunList::forkRequested, this, &StoredRunsController::fork);
    connect(list, &RunList::editRequested, this, [this](const RunLog& run) {
        if (const std::optional<RunInfo> edited = askForNameAndNote(window_, run.info)) store_.setNameAndNote(*edited);
    });
    connect(list, &RunList::deleteRequested, this, &StoredRunsController::confirmAndDelete);
    connect(list, &RunList::storeRequested, this, &StoredRunsController::browseForStore);
}

void StoredRunsController::connectResumeOffer() {
    connect(&resumeOffer_, &OfferBar::accepted, this, [this] { training_.resume(offeredRun_); });
    connect(&resumeOffer_, &OfferBar::declined, this, [this] {
        QSettings().setValue(kDeclinedOfferKey, offeredInterruption_);
        resumeOffer_.setOffer({});
    });
    connect(&training_, &TrainingController::aboutToStart, this, [this] { resumeOffer_.setOffer({}); });
}

void StoredRunsController::connectExports() {
    connect(&pages_.start->runs(), &RunList::exportRequested, this,
            [this](const std::vector<int64_t>& ids) { exporter_.start(store_.path(), ids, filesInUse(window_)); });
    connect(pages_.train, &TrainPage::exportRequested, this, &StoredRunsController::exportShownRuns);
    connect(pages_.compare, &ComparePage::exportRequested, this, &StoredRunsController::exportShownRuns);
    connect(&exporter_, &RunExporter::failed, this, &StoredRunsController::failed);
    connect(&exporter_, &RunExporter::exported, this, &StoredRunsController::exported);
}

void StoredRunsController::browseForStore() {
    const QString name =
        QFileDialog::getOpenFileName(window_, tr("Open a Store or a Job's Log"), toString(store_.path().parent_path()),
                                     tr("Stores and logs (*.sqlite *.sqlite3 *.db *.jsonl);;All files (*)"));
    if (!name.isEmpty()) open(toPath(name));
}

void StoredRunsController::open(const Path& path) {
    if (isJobLog(path)) return store_.followLog(path);
    if (!training_.isIdle() || compare_.isSweeping())
        return Q_EMIT failed(tr("A run is still writing to this store. Stop it first."));
    store_.open(path);
}

void StoredRunsController::onStoreOpened() {
    training_.clearStoredRuns();
    compare_.setStore(store_.path());
    pages_.compare->picker().choose({});
    pages_.start->runs().setStoreName(toString(store_.path()));
    Q_EMIT errorCleared();
    pages_.show(pages_.start);
}

std::vector<int64_t> StoredRunsController::runsToExport() const {
    return pages_.compare->isVisible() ? pages_.compare->picker().chosen() : training_.shownRuns();
}

void StoredRunsController::exportShownRuns() {
    exporter_.start(store_.path(), runsToExport(), filesInUse(window_),
                    pages_.compare->isVisible() ? ExportFormat::Html : ExportFormat::Csv);
}

void StoredRunsController::updateResumeOffer(const std::vector<RunLog>& runs) {
    const auto latest = std::find_if(runs.rbegin(), runs.rend(), [](const RunLog& run) {
        return run.totals.status == RunStatus::Interrupted && run.canResume;
    });
    if (latest == runs.rend() || !training_.isIdle() || QSettings().value(kDeclinedOfferKey) == interruptionId(*latest))
        return resumeOffer_.setOffer({});
    offeredRun_ = latest->info.id;
    offeredInterruption_ = interruptionId(*latest);
    resumeOffer_.setOffer(tr("Run %1 was interrupted at step %L2 of %L3: ")
                              .arg(offeredRun_)
                              .arg(latest->totals.steps)
                              .arg(latest->info.plannedSteps) +
                          qs(latest->info.title + " · " + latest->info.label()) + ". " +
                          (latest->checkpointStep
                               ? tr("It can go on from step %L1.").arg(latest->checkpointStep.value_or(0))
                               : tr("It has no backup yet, and would start again.")));
}

void StoredRunsController::fork(const RunLog& run) {
    const std::optional<ForkSettings> answer = askHowToFork(window_, run);
    if (!answer) return;
    training_.launchFromStore(
        [path = store_.path(), id = run.info.id, options = *answer, backend = training_.backend()] {
            TrainingRequest request = requestToFork(path, std::to_string(id), backend);
            request.project.training.epochs.reset();
            request.project.training.steps = options.lastStep;
            Policies policies = request.resumeFrom->checkpoints.front().policies;
            policies.global = options.policy;
            setForkPolicies(request, policies);
            return request;
        });
}

void StoredRunsController::confirmAndDelete(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    const QString which = ids.size() == 1 ? tr("run %1").arg(ids.front()) : tr("%1 runs").arg(ids.size());
    const QString question =
        onlyCheckpoints
            ? tr("Delete the backups of %1? The logs stay, but nothing can be resumed, forked or fixed from them.")
            : tr("Delete %1, with all that was recorded? This cannot be undone.");
    if (QMessageBox::question(window_, tr("Delete"), question.arg(which), QMessageBox::Yes | QMessageBox::Cancel,
                              QMessageBox::Cancel) == QMessageBox::Yes)
        store_.remove(ids, onlyCheckpoints);
}

}  // namespace mantissa
