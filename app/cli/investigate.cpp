#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/investigations.h"
#include "engine/io/project/project_file.h"
#include "engine/numerics/number.h"
#include "engine/runs/comparison/tables.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

AdviceLimits requestedLimits(const Options& options) {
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

void print(const Advice& advice, const Variant& target, bool json) {
    Value::List layers;
    Config evidence, policies;
    std::vector<Row> rows{{"Layer", "Evidence"}};
    for (const auto& [layer, why] : advice.kept) {
        layers.emplace_back(layer);
        evidence[layer] = why;
        rows.push_back({layer, why});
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
                           {"layers", layers},
                           {"layer_policies", policies},
                           {"evidence", evidence},
                           {"gap", advice.gap ? Value(*advice.gap) : Value()},
                           {"steps", advice.steps},
                           {"trials", advice.trials},
                           {"message", advice.summary}})
              << '\n';
}

void printJson(const StepProfile& profile) {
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

}  // namespace

int advise(const Options& options) {
    const AdviceLimits limits = requestedLimits(options);
    Options forProject = options;
    forProject.steps.reset();  // Here they are a short run's, and not the project's.
    Project project = requestedProject(forProject);
    if (project.variants.size() > 1) refuse("advise starts from one variant. Choose one --variant.");
    if (options.save && extensionOf(*options.save) != ".mantissa")
        refuse("--save {}: advice is written as a project. Name a .mantissa file.", *options.save);
    const std::optional<ModelOutput> out = requestedSave(project, options);
    within(options.model, [&] { checkTrainable(project); });
    printNotices(project);

    const Advice advice = adviseOn(project, limits, {options.backend, options.threads}, cancelledBySignals(),
                                   [&](const std::string& words, double) {
                                       if (!options.json) std::cerr << words << '\n';
                                   });
    print(advice, project.variants.front(), options.json);
    if (!advice.variant) return 1;
    project.variants = {*advice.variant};
    if (out) printNotices(out->save(project));
    return 0;
}

int profile(const Options& options) {
    const Project project = requestedProject(options);
    within(options.model, [&] { checkTrainable(project); });
    const std::vector<StepProfile> profiles = profileProject(project, {options.backend, options.threads}, {});
    for (const StepProfile& each : profiles) {
        if (options.json) {
            printJson(each);
        } else if (&each != &profiles.back()) {
            std::cout << (&each == &profiles.front() ? "" : "\n") << explainTime(each, profiles.back()) << '\n';
            printTable(timeTable(each, profiles.back()));
        }
    }
    return 0;
}

}  // namespace mantissa::cli
