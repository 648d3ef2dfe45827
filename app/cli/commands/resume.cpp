#include <algorithm>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/resume_options.h"
#include "app/cli/run_training.h"
#include "app/cli/save_model.h"
#include "engine/data/data_digest.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa::cli {
namespace {

/// Saves the weights of the run's checkpoint. They can thus be recovered if the run was killed between its last step
/// and its --save, or if its data has been lost.
int saveWithoutTraining(Store& store, const RunLog& run, const ResumeOptions& options) {
    const VerdictRule rule = options.verdict.parse();
    const Path out = options.save.path.value_or("");
    const bool isSaved = within("--save", [&] { return saveStoredModel(store, run.info.id, out); });
    if (options.json) {
        std::cout << jsonLine(summaryFields(run, rule.tolerance)) << '\n';
    } else if (isSaved) {
        std::cout << "Run " << run.info.id << " had " << kRunStatuses.of(run.totals.status) << ". Its weights of step "
                  << run.checkpointStep.value_or(0) << " are in " << out.string() << ".\n";
    }
    return rule.exitStatus(verdictOn(run, rule.tolerance).safety,
                           isSaved && run.totals.status == RunStatus::Finished ? 0 : 1);
}

/// Returns an error message if the run's data is missing, or is known to have changed. Otherwise it leaves the data's
/// digest in the request.
std::optional<std::string> verifyData(TrainingRequest& request) {
    return whyRefused([&] {
        const std::string digest = digestOfData(request.project.data);
        if (request.originalLaunch.value_or(LaunchSettings{}).dataDigest.value_or(digest) != digest)
            refuse("{}: this is not the data that the run was trained on.", request.project.data.source());
        request.knownDataDigest = digest;
    });
}

int runResume(const ResumeOptions& options) {
    return withMpiJob([&](MpiJob* mpi) {
        const Path path = options.run.store.path();
        std::string reference = options.run.reference;
        if (mpi == nullptr || mpi->isFirst()) {
            Store store(path, Store::Access::Existing);
            const RunLog run = store.summary(store.find(reference));
            const bool hasEnded = !run.canResume && run.totals.status != RunStatus::Running;
            if (mpi == nullptr && options.save.path && hasEnded && run.checkpointStep)
                return saveWithoutTraining(store, run, options);
            reference = std::to_string(run.info.id);
        }
        TrainingRequest request = requestToResume(path, reference, options.backend, mpi);
        options.applyTo(request);
        const std::vector<RunLog>& runs = request.resumeFrom->runs;
        const auto named =
            std::ranges::find(runs, reference, [](const RunLog& run) { return std::to_string(run.info.id); });
        const bool couldSave = mpi == nullptr && options.save.path && named->checkpointStep;
        // This fallback never overwrites a file, since the run has not reached the step that was asked for.
        if (std::error_code ignored; couldSave && !std::filesystem::exists(*options.save.path, ignored)) {
            if (const std::optional<std::string> error = verifyData(request)) {
                std::cerr << "mantissa: the run cannot go on: " << *error << '\n';
                Store store(path, Store::Access::Existing);
                return saveWithoutTraining(store, *named, options);
            }
        }
        return runTraining(request, options.save, options.verdict.parse(), options.json, named - runs.begin());
    });
}

}  // namespace

Command resumeCommand() {
    return makeCommand("resume", "Continue a stopped or killed run from its last backup", runResume);
}

}  // namespace mantissa::cli
