#include "app/jobs/training_request.h"

#include <algorithm>

#include "app/jobs/run_fingerprint.h"
#include "app/jobs/trained_model.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/ops/open_file.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

/// The parts of a stored run that every MPI rank needs, as the store holds them.
struct SavedRun {
    std::string project, launch;
    StoredCheckpoint checkpoint;
};

SavedRun readSavedRun(Store& store, int64_t id) {
    store.summary(id).info.requireModel();
    return {store.readProjectJson(id), store.readLaunchJson(id), store.checkpoints().load(id)};
}

/// Sends rank 0's runs to the other ranks, so that only rank 0 has to read the store.
void broadcastFromRankZero(MpiJob& mpi, std::vector<SavedRun>& runs) {
    runs.resize(std::stoul(mpi.fromFirst(std::to_string(runs.size()))));
    for (SavedRun& run : runs) {
        if (const std::shared_ptr<OpenFile> file = std::exchange(run.checkpoint.file, nullptr)) {
            run.checkpoint.tensors.resize(file->size());
            file->read(0, std::as_writable_bytes(std::span(run.checkpoint.tensors)));
        }
        for (std::string* part : {&run.project, &run.launch, &run.checkpoint.metadata, &run.checkpoint.tensors})
            *part = mpi.fromFirst(*part);
    }
}

void requireResumable(const RunLog& run) {
    const int64_t id = run.info.id;
    if (run.canResume) return;
    if (run.totals.status == RunStatus::Running) refuse("run {} is still going, in another process or window.", id);
    if (run.totals.status == RunStatus::Finished)
        refuse("run {} has finished, so there is nothing to resume.{}", id,
               run.checkpointStep ? fmt::format(" To train on, use `mantissa fork {} --epochs N`.", id) : "");
    if (!run.checkpointStep) refuse("run {} has no backup to go on from. Train it again.", id);
    refuse(
        "run {} failed, and would fail again. See `mantissa explain {}`, or go on under another policy with `mantissa "
        "fork {} --policy P`.",
        id, id, id);
}

/// Fills in what `choice` leaves open from the stored run. Results repeat bit for bit only on the same back end with
/// the same number of threads.
BackendChoice withLaunchDefaults(BackendChoice choice, const LaunchSettings& launch) {
    if (choice.name.empty() && !whyRefused([&] { makeUncheckedBackend({launch.backend}); }))
        choice.name = launch.backend;
    const int64_t maxThreads = launch.threadsWereChosen ? kMaxThreads : std::thread::hardware_concurrency();
    if (choice.threads == 0) choice.threads = static_cast<int>(std::clamp<int64_t>(launch.threads, 0, maxThreads));
    return choice;
}

/// Gives the project the weights in a checkpoint's state, since the file of its initial weights may be gone.
void useCheckpointWeights(Project& project, const Weights& state) {
    Weights weights;
    for (const Variable& variable : lower(project.graph, {}).variables) {
        if (state.contains(variable.name)) weights[variable.name] = state.at(variable.name);
    }
    project.weights = std::make_shared<const Weights>(std::move(weights));
}

void addChanges(const LaunchSettings& launch, size_t variant, PlannedChanges& changes) {
    for (const auto& [step, change] : launch.changes) {
        if (change.policies) changes[step].policies[variant] = *change.policies;
        changes[step].learningRate = change.learningRate;
        changes[step].lossScale = change.lossScale;
    }
}

/// Returns a request for a stored project, with the options that its run was launched with if the store has them.
TrainingRequest requestForStoredProject(const std::string& project, const std::optional<LaunchSettings>& launch,
                                        const Path& store, const BackendChoice& backend) {
    TrainingRequest request{parseProject(project, {}), store, backend};
    if (!launch) return request;
    request.backend = withLaunchDefaults(backend, *launch);
    request.twin = launch->twin;
    request.stepsPerExecution = std::min(launch->stepsPerExecution, kMaxStepsPerExecution);
    request.probes = launch->probes;
    request.checkpoints.everySteps = launch->checkpointEvery;
    request.project.openedFrom.assign(launch->inputs.begin(), launch->inputs.end());
    request.project.openedFrom = request.project.inputFiles();
    request.originalLaunch = launch;
    return request;
}

TrainingRequest requestFromSavedRuns(std::vector<SavedRun> saved, ResumeSource resumed, const Path& store,
                                     const BackendChoice& backend, MpiJob* mpi) {
    if (mpi != nullptr) broadcastFromRankZero(*mpi, saved);
    TrainingRequest request =
        requestForStoredProject(saved.front().project, launchSettingsFromJson(saved.front().launch), store, backend);
    request.mpi = mpi;
    request.project.variants.clear();
    for (const SavedRun& run : saved) {
        addChanges(launchSettingsFromJson(run.launch).value_or(LaunchSettings{}), request.project.variants.size(),
                   request.changes);
        request.project.variants.push_back(parseProject(run.project, {}).variants.front());
        if (!run.checkpoint.metadata.empty())
            resumed.checkpoints.push_back(
                deserializeCheckpoint(run.checkpoint.metadata, run.checkpoint.tensors, run.checkpoint.file));
    }
    if (resumed.checkpoints.empty()) {
        loadWeights(request.project);
        if (digestOfArrays(*request.project.weights) != request.originalLaunch.value_or(LaunchSettings{}).weightsDigest)
            refuse("it has no backup, and the weights that it began with are gone or have changed. Train it again.");
    } else {
        useCheckpointWeights(request.project, resumed.checkpoints.front().trainer.state);
    }
    request.resumeFrom = std::make_shared<ResumeSource>(std::move(resumed));
    return request;
}

}  // namespace

TrainingRequest requestToFixAtStep(const Path& store, int64_t run, int64_t overflowSnapshotStep,
                                   const BackendChoice& backend) {
    Store opened(store, Store::Access::Existing);
    auto fixSource = std::make_shared<const FixSource>(
        FixSource{opened.load(run), opened.checkpoints().loadOverflowSnapshot(run, overflowSnapshotStep)});
    TrainingRequest request = requestForStoredProject(
        opened.readProjectJson(run), launchSettingsFromJson(opened.readLaunchJson(run)), store, backend);
    request.twin = fixSource->overflowSnapshot.twin.has_value();
    request.probes = fixSource->parent.totals.probeTimeFraction.has_value() || !fixSource->parent.probes.empty();
    addChanges(request.originalLaunch.value_or(LaunchSettings{}), 0, request.changes);
    useCheckpointWeights(request.project, fixSource->overflowSnapshot.trainer.state);
    request.fixFrom = std::move(fixSource);
    return request;
}

TrainingRequest requestToResume(const Path& store, const std::string& run, const BackendChoice& backend, MpiJob* mpi) {
    ResumeSource resumed;
    std::vector<SavedRun> saved;
    if (mpi == nullptr || mpi->isFirst()) {
        Store opened(store, Store::Access::Existing);
        const RunLog named = opened.summary(opened.find(run));
        named.info.requireModel();
        requireResumable(named);
        resumed.runLock = std::make_shared<RunLock>(store);
        resumed.machine = opened.readMachineJson(named.info.id);
        for (RunLog& other : opened.list()) {
            const int64_t id = other.info.id;
            const bool stoppedTogether =
                other.info.experiment == named.info.experiment && other.checkpointStep == named.checkpointStep;
            if (!stoppedTogether || !other.canResume || !resumed.runLock->tryLock(id)) continue;
            resumed.runs.push_back(std::move(other));
            saved.push_back(readSavedRun(opened, id));
        }
        if (std::ranges::none_of(resumed.runs, [&](const RunLog& each) { return each.info.id == named.info.id; }))
            refuse("run {} has just been resumed by another process or window.", named.info.id);
    }
    return within("run " + run,
                  [&] { return requestFromSavedRuns(std::move(saved), std::move(resumed), store, backend, mpi); });
}

TrainingRequest requestToFork(const Path& store, const std::string& run, const BackendChoice& backend, MpiJob* mpi) {
    ResumeSource resumed{.isFork = true};
    std::vector<SavedRun> saved;
    if (mpi == nullptr || mpi->isFirst()) {
        Store opened(store, Store::Access::Existing);
        const int64_t id = resumed.runs.emplace_back(opened.summary(opened.find(run))).info.id;
        if (saved.emplace_back(readSavedRun(opened, id)).checkpoint.metadata.empty())
            refuse("run {} has no backup to fork from.", id);
    }
    TrainingRequest request = within(
        "run " + run, [&] { return requestFromSavedRuns(std::move(saved), std::move(resumed), store, backend, mpi); });
    // Later planned changes start from the checkpoint's policies, which a fix may have changed.
    if (const int64_t step = request.resumeFrom->step(); step > 0)
        planPolicies(step - 1, request.resumeFrom->checkpoints.front().policies, request.changes, 0,
                     request.project.variants.front().policies);
    return request;
}

void setForkPolicies(TrainingRequest& request, const Policies& policies) {
    const Policies& before = request.resumeFrom->checkpoints.front().policies;
    lowerChecked(request.project.graph, policies).requireDeclaredDtypes();
    const int64_t step = request.resumeFrom->step();
    const Policies& start = request.project.variants.front().policies;
    if (policies != before)
        planPolicies(step, applyPolicyDiff(policiesPlannedAfter(step, request.changes, 0, start), before, policies),
                     request.changes, 0, start);
    std::string& name = request.project.variants.front().name;
    name = policies.global != before.global ? policies.global.name() : name + " fork";
}

void moveData(TrainingRequest& request, const DataSpec& source) {
    Project& project = request.project;
    if (request.originalLaunch) recoverPreprocessingOfRun(project, *request.originalLaunch);
    DataSpec& data = project.data;
    std::tie(data.path, data.generator) = std::tie(source.path, source.generator);
    if (std::error_code ignored; !data.validationPath.empty() && !std::filesystem::exists(data.validationPath, ignored))
        data.validationPath = data.path.parent_path() / data.validationPath.filename();
}

}  // namespace mantissa
