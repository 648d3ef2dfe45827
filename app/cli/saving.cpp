// What --save writes.

#include <iostream>

#include "app/cli/commands.h"
#include "app/jobs/trained_model.h"
#include "engine/io/json.h"

namespace mantissa::cli {
namespace {

void save(const ModelOutput& out, const Project& project, int64_t stepsPerEpoch = 0) {
    for (const std::string& note : out.save(project, stepsPerEpoch))
        std::cerr << "mantissa: " << out.path().string() << ": " << note << '\n';
}

}  // namespace

std::optional<ModelOutput> requestedSave(const Project& project, const Options& options) {
    if (!options.save) return std::nullopt;
    if (project.variants.size() > 1) refuse("--save writes one model's weights. Choose one --variant.");
    return within("--save", [&] { return ModelOutput(*options.save, project, {requestedStore(options)}); });
}

bool saveTrained(const ModelOutput& out, const Project& trained, const RunLog& run) {
    if (hasTrainedWell(run) || !out.exists()) {
        save(out, trained, run.info.stepsPerEpoch);
        return true;
    }
    std::cerr << "mantissa: " << out.path().string() << " is left as it was, since run " << run.info.id
              << (run.tally.status == RunStatus::Failed       ? " failed"
                  : run.tally.steps == run.tally.skippedSteps ? " made no update"
                                                              : " ended with a loss that is not finite")
              << ". For its weights, run `mantissa export " << run.info.id << " --out OTHER"
              << out.path().extension().string() << "`.\n";
    return false;
}

bool saveStored(Store& store, int64_t run, const Path& path) {
    const Project trained = trainedProjectOf(store, run);
    const ModelOutput out(path, trained);
    printNotices(trained.notes);
    return saveTrained(out, trained, endOf(store, run));
}

int saveUntrained(Project project, const Options& options) {
    const std::optional<ModelOutput> out = requestedSave(project, options);
    printNotices(project);
    const std::unique_ptr<Backend> backend = makeBackend({options.backend, options.threads});
    Arena arena(*backend);
    const Task task{.graph = project.graph, .seed = static_cast<uint64_t>(project.training.seed)};
    project.weights = sharedWeights(Runner(task, project.variants.front().policies, *project.weights, arena).weights());
    if (out) save(*out, project);
    if (options.json)
        std::cout << jsonLine({{"run", nullptr}, {"status", "finished"}, {"steps", 0}, {"skipped_steps", 0}}) << '\n';
    return 0;
}

}  // namespace mantissa::cli
