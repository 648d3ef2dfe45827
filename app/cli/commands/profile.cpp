#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/print_text.h"
#include "app/jobs/advise_and_profile.h"
#include "engine/io/json.h"
#include "engine/project/framework_notes.h"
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

void printProfileJson(const StepProfile& profile, Framework framework) {
    const auto printLine = [&](JsonFields fields, const LayerTime& time) {
        fields.insert(fields.begin(), {{"variant", profile.name}, {"framework", kFrameworks.of(framework)}});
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
    for (size_t i = 0; i < profiles.size(); ++i) {
        const StepProfile& profile = profiles[i];
        // The last profile is float32's, under the first variant's framework.
        const Framework framework = project.variants[i % project.variants.size()].policies.framework;
        if (options.json) {
            printProfileJson(profile, framework);
        } else if (&profile != &profiles.back()) {
            std::cout << (&profile == &profiles.front() ? "" : "\n");
            printParagraph(explainTime(profile, profiles.back()) + ' ' + describeFramework(framework));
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
