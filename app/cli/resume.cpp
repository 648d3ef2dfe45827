// The verbs that go on from a backup.

#include <iostream>

#include "app/cli/commands.h"
#include "engine/store/run_export.h"

namespace mantissa::cli {
namespace {

void applyOptions(const Options& options, TrainingRequest& request) {
    applyPace(options, request);
    DataSpec& data = request.project.data;
    if (!options.data) return;
    const DataSpec moved = within("--data", [&] { return DataSpec::at(*options.data); });
    std::tie(data.path, data.generator) = std::tie(moved.path, moved.generator);
}

/// A kill between a run's last step and its --save loses nothing.
int saveFinished(const RunLog& run, const Options& options) {
    TrainingRequest request =
        requestToFork(requestedStore(options), text(run.info.id), {options.backend, options.threads});
    request.resumed->forks = false;
    applyOptions(options, request);
    const Path out = options.save.value_or("");
    checkSave(out, request.project, options);
    const TrainingJob job(request, TrainingJob::Recording::No);
    save(job.projectAsTrained(0), job.weights(0), out);
    std::cout << (options.json
                      ? jsonLine(summaryFields(run))
                      : text("Run ", run.info.id, " had finished. Its last weights are in ", out.string(), '.'))
              << '\n';
    return 0;
}

}  // namespace

int resume(const Options& options) {
    return asWorker([&](MpiJob* mpi) {
        const Path path = requestedStore(options);
        std::string reference = options.runs.front();
        if (mpi == nullptr || mpi->isFirst()) {
            Store store(path, Store::Access::Existing);
            const RunLog run = store.summary(store.find(reference));
            if (mpi == nullptr && options.save && run.tally.status == RunStatus::Finished && run.backupStep)
                return saveFinished(run, options);
            reference = text(run.info.id);
        }
        TrainingRequest request = requestToResume(path, reference, {options.backend, options.threads}, mpi);
        applyOptions(options, request);
        const std::vector<RunLog>& runs = request.resumed->runs;
        const auto named = std::ranges::find(runs, reference, [](const RunLog& run) { return text(run.info.id); });
        return carryOut(request, options, named - runs.begin());
    });
}

int fork(const Options& options) {
    return asWorker([&](MpiJob* mpi) {
        TrainingRequest request =
            requestToFork(requestedStore(options), options.runs.front(), {options.backend, options.threads}, mpi);
        applyOptions(options, request);
        Recipe& recipe = request.project.recipe;
        if (options.steps || options.epochs)
            std::tie(recipe.steps, recipe.epochs) = std::tie(options.steps, options.epochs);
        Project from = request.project;
        Policies& policies = from.variants.front().policies;
        policies = requestedPolicies(options, from.graph, request.resumed->backups.front().policies);
        request.changes = requestedChanges(options, from);
        const int64_t step = request.resumed->step();
        if (!request.changes.empty() && request.changes.begin()->first < step)
            refuse("--at ", request.changes.begin()->first, ": the backup is of step ", step, ", which is later.");
        const bool isChangedAtOnce = request.changes.contains(step) && request.changes.at(step).policies.contains(0);
        setForkPolicies(request, isChangedAtOnce ? Policies(request.changes.at(step).policies.at(0)) : policies);
        return carryOut(request, options);
    });
}

}  // namespace mantissa::cli
