#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/print_table.h"
#include "app/jobs/advise_and_profile.h"
#include "engine/io/json.h"
#include "engine/runs/comparison/text_tables.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct ProfileOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    PrecisionOptions precision;

    void declare(ArgumentParser& parser) {
        model.declare(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        precision.declare(parser);
    }
};

void printProfileJson(const StepProfile& profile) {
    const auto printLine = [&](JsonFields fields, const LayerTime& time) {
        fields.insert(fields.begin(), {"variant", profile.name});
        fields.insert(fields.end(), {{"forward_ms", time.forward},
                                     {"backward_ms", time.backward},
                                     {"casts_ms", time.casts},
                                     {"update_ms", time.update},
                                     {"total_ms", time.total()}});
        std::cout << jsonLine(fields) << '\n';
    };
    for (const LayerTime& layer : profile.layers) printLine({{"layer", layer.layer}}, layer);
    printLine({{"emulated", !profile.emulated.empty()}, {"products_ms", profile.products}}, profile.sum());
}

int runProfile(const ProfileOptions& options) {
    const Project project = options.model.loadProject({.precision = options.precision});
    within(options.model.path, [&] { checkTrainable(project); });
    const std::vector<StepProfile> profiles = profileProject(project, options.backend, {});
    for (const StepProfile& profile : profiles) {
        if (options.json) {
            printProfileJson(profile);
        } else if (&profile != &profiles.back()) {
            std::cout << (&profile == &profiles.front() ? "" : "\n") << explainTime(profile, profiles.back()) << '\n';
            printTable(timeTable(profile, profiles.back()));
        }
    }
    return 0;
}

}  // namespace

Command profileCommand() {
    return makeCommand("profile", "Time a training step by layer and in casts, beside float32", runProfile);
}

}  // namespace mantissa::cli
