#include "app/cli/save_model.h"

#include <iostream>

#include "app/cli/notices.h"
#include "app/jobs/trained_model.h"
#include "engine/training/runner.h"

namespace mantissa::cli {

void saveModel(const ModelSaver& out, const Project& project, int64_t stepsPerEpoch) {
    for (const std::string& note : out.save(project, stepsPerEpoch))
        std::cerr << "mantissa: " << out.path().string() << ": " << note << '\n';
}

bool saveTrainedModel(const ModelSaver& out, const Project& trained, const RunLog& run) {
    if (hasUsableWeights(run) || !out.exists()) {
        saveModel(out, trained, run.info.stepsPerEpoch);
        return true;
    }
    std::cerr << "mantissa: " << out.path().string() << " is left as it was, since run " << run.info.id
              << (run.totals.status == RunStatus::Failed        ? " failed"
                  : run.totals.steps == run.totals.skippedSteps ? " made no update"
                                                                : " ended with a loss that is not finite")
              << ". For its weights, run `mantissa export " << run.info.id << " --out OTHER"
              << out.path().extension().string() << "`.\n";
    return false;
}

bool saveStoredModel(Store& store, int64_t run, const Path& path) {
    const Project trained = loadTrainedProject(store, run);
    const ModelSaver out(path, trained);
    printNotices(trained.notes);
    return saveTrainedModel(out, trained, loadEndOfRun(store, run));
}

Project withEveryWeight(Project project, const BackendChoice& choice) {
    const std::unique_ptr<Backend> backend = makeBackend(choice);
    Arena arena(*backend);
    const Task task{.graph = project.graph, .seed = static_cast<uint64_t>(project.training.seed)};
    project.weights = sharedWeights(Runner(task, project.variants.front().policies, *project.weights, arena).weights());
    return project;
}

}  // namespace mantissa::cli
