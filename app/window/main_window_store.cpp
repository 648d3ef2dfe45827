// Wires up what can be done with stored runs.

#include <QFileDialog>
#include <QMessageBox>
#include <QSettings>

#include "app/jobs/trained_model.h"
#include "app/window/main_window.h"
#include "widgets/start/run_dialogs.h"

namespace mantissa {
namespace {

constexpr int kRelistMilliseconds = 2000;
constexpr const char* kLeftKey = "interruptedRunLeft";

/// Tells one interruption from another, in any store.
QString markOf(const RunLog& run) {
    return qs(fmt::format("{} {} {}", run.info.id, run.info.started, run.tally.steps));
}

}  // namespace

void MainWindow::connectStore() {
    const RunList* const list = &start_->runs();
    connect(&store_, &StoredRuns::listed, list, &RunList::setRuns);
    connect(&store_, &StoredRuns::listed, this, &MainWindow::offerToResume);
    connect(list, &RunList::showRequested, &store_, &StoredRuns::load);
    connect(&store_, &StoredRuns::loaded, this, &MainWindow::showStored);
    connect(&follower_, &RunFollower::advanced, this, &MainWindow::showStatus);
    connect(list, &RunList::projectRequested, this, [this](int64_t id) { files_.open(store_.projectLoader(id)); });
    connect(list, &RunList::trainedModelRequested, this, [this](int64_t id) {
        files_.open([path = store_.path(), id] {
            Store store(path, Store::Access::Existing);
            return trainedProjectOf(store, id);
        });
    });
    connect(list, &RunList::resumeRequested, this, &MainWindow::resume);
    connect(list, &RunList::forkRequested, this, &MainWindow::fork);
    connect(list, &RunList::editRequested, this, [this](const RunLog& run) {
        if (const std::optional<RunInfo> edited = askForNameAndNote(this, run.info)) store_.edit(*edited);
    });
    connect(list, &RunList::deleteRequested, this, &MainWindow::confirmDeletion);
    connect(list, &RunList::storeRequested, this, &MainWindow::browseStores);
    connect(resumeOffer_, &OfferBar::accepted, this, [this] { resume(offeredRun_); });
    connect(resumeOffer_, &OfferBar::declined, this, [this] {
        QSettings().setValue(kLeftKey, resumeOffer_->property(kLeftKey));
        resumeOffer_->setOffer({});
    });
    connect(list, &RunList::exportRequested, this,
            [this](const std::vector<int64_t>& ids) { exports_.start(store_.path(), ids, filesInUse()); });
    connect(train_, &TrainPage::exportRequested, this, &MainWindow::exportShownRuns);
    connect(compare_, &ComparePage::exportRequested, this, &MainWindow::exportShownRuns);
    connect(&exports_, &RunExports::failed, problem_, &ProblemBar::setMessage);
    connect(&exports_, &RunExports::exported, this,
            [this](const QString& path) { status_->showMessage(tr("Wrote %1").arg(path), kNoticeMilliseconds); });
}

void MainWindow::connectStoreChanges() {
    const auto forgetShown = [this] {
        follower_.stop();
        train_->showNothing(titleOf(document_.project()), tr("Press Run, or choose a run on the Start page."));
        showStatus();
    };
    connect(&store_, &StoredRuns::removed, this,
            [this, forgetShown](const std::vector<int64_t>& ids, bool onlyCheckpoints) {
                const std::vector<int64_t> shown = shownRuns();
                const bool isShown = std::ranges::find_first_of(ids, shown) != ids.end();
                if (!onlyCheckpoints && isShown && runState() == RunState::Idle) forgetShown();
            });
    connect(&store_, &StoredRuns::opened, this, [this, forgetShown] {
        if (runState() == RunState::Idle) forgetShown();
        comparisons_.setStore(store_.path());
        compare_->picker().choose({});
        start_->runs().setStoreName(toString(store_.path()));
        problem_->setMessage({});
        showPage(start_);
    });

    // Other processes add runs too.
    auto* relisting = new QTimer(this);
    connect(relisting, &QTimer::timeout, this, [this] {
        if (start_->isVisible()) store_.listQuietly();
    });
    relisting->start(kRelistMilliseconds);
}

std::vector<int64_t> MainWindow::shownRuns() const {
    std::vector<int64_t> ids;
    for (const RunLog& run : train_->runs()) ids.push_back(run.info.id);
    return ids;
}

std::vector<int64_t> MainWindow::runsToExport() const {
    return compare_->isVisible() ? compare_->picker().chosen() : shownRuns();
}

void MainWindow::exportShownRuns() {
    exports_.start(store_.path(), runsToExport(), filesInUse(),
                   compare_->isVisible() ? ExportFormat::Html : ExportFormat::Csv);
}

void MainWindow::showStored(const LoadedRuns& runs) {
    if (runState() != RunState::Idle)
        return problem_->setMessage(
            tr("The Train page is showing a run that is still going. Stop it to look at another."));
    problem_->setMessage({});
    train_->showRuns(std::move(*runs));
    follower_.follow(store_.path());
    showStatus();
    showPage(train_);
}

void MainWindow::offerToResume(const std::vector<RunLog>& runs) {
    const auto latest = std::find_if(runs.rbegin(), runs.rend(), [](const RunLog& run) {
        return run.tally.status == RunStatus::Interrupted && run.canResume;
    });
    if (latest == runs.rend() || runState() != RunState::Idle || QSettings().value(kLeftKey) == markOf(*latest))
        return resumeOffer_->setOffer({});
    offeredRun_ = latest->info.id;
    resumeOffer_->setProperty(kLeftKey, markOf(*latest));
    resumeOffer_->setOffer(tr("Run %1 was interrupted at step %L2 of %L3: ")
                               .arg(offeredRun_)
                               .arg(latest->tally.steps)
                               .arg(latest->info.plannedSteps) +
                           qs(latest->info.title + " · " + latest->info.label()) + ". " +
                           (latest->checkpointStep
                                ? tr("It can go on from step %L1.").arg(latest->checkpointStep.value_or(0))
                                : tr("It has no backup yet, and would start again.")));
}

void MainWindow::goOn(const std::function<TrainingRequest()>& request) {
    if (runState() != RunState::Idle) return problem_->setMessage(tr("A run is still going. Stop it first."));
    disk_.run([this, request] {
        return [this, made = std::make_shared<TrainingRequest>(request())] {
            if (runState() == RunState::Idle) launch(std::move(*made), false);
        };
    });
}

void MainWindow::resume(int64_t run) {
    goOn([path = store_.path(), run] { return requestToResume(path, std::to_string(run), {}); });
}

void MainWindow::fork(const RunLog& run) {
    const std::optional<ForkWish> wish = askHowToFork(this, run);
    if (!wish) return;
    goOn([path = store_.path(), id = run.info.id, wish = *wish, backend = BackendChoice{runBar_->backend()}] {
        TrainingRequest request = requestToFork(path, std::to_string(id), backend);
        request.project.training.epochs.reset();
        request.project.training.steps = wish.lastStep;
        Policies policies = request.resumed->checkpoints.front().policies;
        policies.global = wish.policy;
        setForkPolicies(request, policies);
        return request;
    });
}

void MainWindow::confirmDeletion(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    const QString which = ids.size() == 1 ? tr("run %1").arg(ids.front()) : tr("%1 runs").arg(ids.size());
    const QString question =
        onlyCheckpoints
            ? tr("Delete the backups of %1? The logs stay, but nothing can be resumed, forked or fixed from them.")
            : tr("Delete %1, with all that was recorded? This cannot be undone.");
    if (QMessageBox::question(this, tr("Delete"), question.arg(which), QMessageBox::Yes | QMessageBox::Cancel,
                              QMessageBox::Cancel) == QMessageBox::Yes)
        store_.remove(ids, onlyCheckpoints);
}

void MainWindow::browseStores() {
    const QString name =
        QFileDialog::getOpenFileName(this, tr("Open a Store of Runs"), toString(store_.path().parent_path()),
                                     tr("Stores (*.sqlite *.sqlite3 *.db);;All files (*)"));
    if (!name.isEmpty()) openStore(toPath(name));
}

void MainWindow::openStore(const Path& path) {
    if (runState() != RunState::Idle || comparisons_.isSweeping())
        return problem_->setMessage(tr("A run is still writing to this store. Stop it first."));
    store_.open(path);
}

}  // namespace mantissa
