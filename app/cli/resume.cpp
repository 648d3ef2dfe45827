// The verbs that go on from a backup.

#include <iostream>

#include "app/cli/commands.h"
#include "engine/data/data_digest.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

void applyOptions(const Options& options, TrainingRequest& request) {
    applyPace(options, request);
    applyMovedData(options, request);
}

/// A kill between a run's last step and its --save loses nothing, and nor does the loss of its data.
int saveWithoutTraining(Store& store, const RunLog& run, const Options& options) {
    const Path out = options.save.value_or("");
    const bool isSaved = within("--save", [&] { return saveStored(store, run.info.id, out); });
    if (options.json) {
        std::cout << jsonLine(summaryFields(run)) << '\n';
    } else if (isSaved) {
        std::cout << "Run " << run.info.id << " had " << kRunStatuses.of(run.tally.status) << ". Its weights of step "
                  << run.checkpointStep.value_or(0) << " are in " << out.string() << ".\n";
    }
    return isSaved && run.tally.status == RunStatus::Finished ? 0 : 1;
}

/// Empty unless the run's data is gone, or known to have changed.
std::optional<std::string> faultOfData(const TrainingRequest& request) {
    return whyRefused([&] {
        const std::string digest = digestOfData(request.project.data);
        if (request.earlier.value_or(Launch{}).dataDigest.value_or(digest) != digest)
            refuse("{}: this is not the data that the run was trained on.", request.project.data.source());
    });
}

}  // namespace

int resume(const Options& options) {
    return asWorker([&](MpiJob* mpi) {
        const Path path = requestedStore(options);
        std::string reference = options.runs.front();
        if (mpi == nullptr || mpi->isFirst()) {
            Store store(path, Store::Access::Existing);
            const RunLog run = store.summary(store.find(reference));
            const bool hasEnded = !run.canResume && run.tally.status != RunStatus::Running;
            if (mpi == nullptr && options.save && hasEnded && run.checkpointStep)
                return saveWithoutTraining(store, run, options);
            reference = std::to_string(run.info.id);
        }
        TrainingRequest request = requestToResume(path, reference, {options.backend, options.threads}, mpi);
        applyOptions(options, request);
        const std::vector<RunLog>& runs = request.resumed->runs;
        const auto named =
            std::ranges::find(runs, reference, [](const RunLog& run) { return std::to_string(run.info.id); });
        const bool couldSave = mpi == nullptr && options.save && named->checkpointStep;
        // An earlier model stays, since the run has not got to where the command asks for.
        if (std::error_code ignored; couldSave && !std::filesystem::exists(*options.save, ignored)) {
            if (const std::optional<std::string> fault = faultOfData(request)) {
                std::cerr << "mantissa: the run cannot go on: " << *fault << '\n';
                Store store(path, Store::Access::Existing);
                return saveWithoutTraining(store, *named, options);
            }
        }
        return carryOut(request, options, named - runs.begin());
    });
}

int fork(const Options& options) {
    return asWorker([&](MpiJob* mpi) {
        TrainingRequest request =
            requestToFork(requestedStore(options), options.runs.front(), {options.backend, options.threads}, mpi);
        applyOptions(options, request);
        TrainingConfig& training = request.project.training;
        if (options.steps || options.epochs)
            std::tie(training.steps, training.epochs) = std::tie(options.steps, options.epochs);
        const int64_t step = request.resumed->step();
        const Policies before = request.resumed->checkpoints.front().policies;
        setForkPolicies(request, requestedPolicies(options, request.project.graph, before));
        addRequestedChanges(options, request.project, request.changes, step);
        // If a change takes effect from the fork's first step, the fork is named after that policy, as with --policy.
        const Policy first = plannedAfter(step, request.changes, 0, before).global;
        if (first != before.global) request.project.variants.front().name = first.name();
        return carryOut(request, options);
    });
}

}  // namespace mantissa::cli
