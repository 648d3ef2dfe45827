#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/notices.h"
#include "app/cli/options/save_options.h"
#include "app/cli/options/training_options.h"
#include "app/cli/run_training.h"
#include "app/cli/save_model.h"
#include "engine/io/json.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct TrainOptions {
    TrainingOptions training;
    ChangeOptions changes;
    SaveOptions save;

    void declare(ArgumentParser& parser) {
        training.declare(parser);
        changes.declare(parser);
        save.declare(parser);
    }
};

/// With no steps and no data, nothing is run or recorded, and --save writes the initial weights.
int saveUntrained(const Project& project, const TrainOptions& options) {
    const std::optional<ModelSaver> out = options.save.outputFor(project, options.training.store.path());
    printNotices(project);
    if (out) saveModel(*out, withEveryWeight(project, options.training.backend));
    if (options.training.json)
        std::cout << jsonLine({{"run", nullptr},
                               {"status", "finished"},
                               {"steps", 0},
                               {"skipped_steps", 0},
                               {"safety", kSafeties.of(Safety::Inconclusive)},
                               {"findings", Value::List{}}})
                  << '\n';
    return options.training.verdict.parse().exitStatus(Safety::Inconclusive);
}

int runTrain(const TrainOptions& options) {
    return withMpiJob([&](MpiJob* mpi) {
        const ModelOptions& model = options.training.model;
        const Project project = options.training.loadProject();
        std::error_code ignored;
        const bool dataIsMissing =
            !model.data.path && !project.data.generator && !std::filesystem::exists(project.data.path, ignored);
        const bool untrainable = project.data.empty() || dataIsMissing || project.training.losses.empty();
        if (options.save.path && untrainable && project.training.totalSteps(1) == 0 && mpi == nullptr)
            return saveUntrained(project, options);
        within(model.path, [&] { checkTrainable(project); });
        return runTraining(options.training.makeRequest(project, options.changes, mpi), options.save,
                           options.training.verdict.parse(), options.training.json);
    });
}

}  // namespace

Command trainCommand() {
    return makeCommand("train", "Train, and record the run in the store", runTrain);
}

}  // namespace mantissa::cli
