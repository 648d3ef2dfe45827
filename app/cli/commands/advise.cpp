#include <cmath>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/notices.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/model_options.h"
#include "app/cli/options/save_options.h"
#include "app/cli/print_table.h"
#include "app/cli/signals.h"
#include "app/jobs/advise_and_profile.h"
#include "engine/io/file_formats.h"
#include "engine/io/json.h"
#include "engine/numerics/number_representation.h"
#include "engine/runs/store/store.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct AdviseOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    SplitOptions split;
    PrecisionOptions precision;
    std::optional<std::string> tolerance;
    std::optional<double> seconds;
    std::optional<int64_t> steps;  // The length of each trial run, and not of the project's training.
    SaveOptions save;

    void declare(ArgumentParser& parser) {
        model.declare(parser);
        declareBackend(parser, backend);
        declareJson(parser, json);
        split.declare(parser);
        precision.declare(parser);
        parser.option("--tolerance", "SHARE", &tolerance,
                      "How far the loss may be from float32's, as 0.02 or 2%, which is the default");
        parser.option("--budget", "SECONDS", &seconds, "The time for the search. Default: 60");
        parser.integer("--steps", &steps, 2, kMaxCount,
                       "Steps in each short run. Default: as the time allows, up to 200");
        save.declare(parser).help("Write a project with the advised variant");
    }
};

AdviceLimits parseAdviceLimits(const AdviseOptions& options) {
    AdviceLimits limits{.steps = options.steps.value_or(0)};
    if (options.tolerance) {
        const std::string& given = *options.tolerance;
        const bool inPercent = given.ends_with('%');
        limits.tolerance =
            within("--tolerance", [&] { return parseNumber(given.substr(0, given.size() - (inPercent ? 1 : 0))); }) /
            (inPercent ? 100 : 1);
        if (!(limits.tolerance >= 0 && limits.tolerance <= 1))
            refuse("--tolerance is {}, but must be a share from 0 to 1, such as 0.02 or 2%.", given);
    }
    limits.seconds = options.seconds.value_or(limits.seconds);
    if (!(limits.seconds > 0) || std::isinf(limits.seconds))
        refuse("--budget is {:g}, but must be a number of seconds above 0.", limits.seconds);
    return limits;
}

void printAdvice(const Advice& advice, const Variant& target, bool json) {
    Value::List layers;
    Config evidence, policies;
    std::vector<Row> rows{{"Layer", "Evidence"}};
    for (const auto& [layer, reason] : advice.kept) {
        layers.emplace_back(layer);
        evidence[layer] = reason;
        rows.push_back({layer, reason});
    }
    if (!json) {
        std::cout << advice.summary << '\n';
        if (rows.size() > 1) printTable(rows);
        if (!target.policies.overrides.empty())
            std::cout << counted(std::ssize(target.policies.overrides), "layer")
                      << " had a policy already, which the search started from.\n";
        return;
    }
    for (const auto& [layer, policy] : advice.variant.value_or(Variant{}).policies.overrides)
        policies[layer] = policy.name();
    std::cout << jsonLine({{"status", kAdviceOutcomes.of(advice.outcome)},
                           {"policy", target.policies.global.name()},
                           {"framework", kFrameworks.of(target.policies.framework)},
                           {"layers", layers},
                           {"layer_policies", policies},
                           {"evidence", evidence},
                           {"gap", advice.gap ? Value(*advice.gap) : Value()},
                           {"steps", advice.steps},
                           {"trials", advice.trials},
                           {"message", advice.summary}})
              << '\n';
}

int runAdvise(const AdviseOptions& options) {
    const AdviceLimits limits = parseAdviceLimits(options);
    Project project = options.model.loadProject({.split = options.split, .precision = options.precision});
    if (project.variants.size() > 1) refuse("advise starts from one variant. Choose one --variant.");
    if (options.save.path && !hasExtensionOf(FileKind::Project, *options.save.path))
        refuse("--save {}: advice is written as a project. Name a .mantissa file.", *options.save.path);
    const std::optional<ModelSaver> out = options.save.outputFor(project, Store::defaultPath());
    within(options.model.path, [&] { checkTrainable(project); });
    printNotices(project);

    const Advice advice =
        adviseProject(project, limits, options.backend, cancelOnSignals(), [&](const std::string& message, double) {
            if (!options.json) std::cerr << message << '\n';
        });
    printAdvice(advice, project.variants.front(), options.json);
    if (!advice.variant) return 1;
    project.variants = {*advice.variant};
    if (out) printNotices(out->save(project));
    return 0;
}

}  // namespace

Command adviseCommand() {
    return makeCommand("advise", "Find the fewest layers that must stay in float32 under a policy", runAdvise);
}

}  // namespace mantissa::cli
