#include "engine/runs/comparison/sweep.h"

#include <algorithm>

#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/project/loss_scale_config.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {
namespace {

/// More variants could share one twin, but each takes memory for its own weights and optimizer state.
constexpr size_t kMaxVariantsInLockstep = 8;

void changeBits(Policy& policy, bool ofMantissa, const std::string& bits) {
    if (bits.empty() || bits.find_first_not_of("0123456789") != std::string::npos)
        refuse("'{}' is not a whole number of bits.", bits);
    const Format old = policy.compute;
    const Format format = Format::parse(ofMantissa ? fmt::format("e{}m{}", old.exponentBits, bits)
                                                   : fmt::format("e{}m{}", bits, old.mantissaBits));
    // Master weights keep their format. Plain float32 counts as having master weights.
    if (policy.variable == old && old != kFloat32) policy.variable = format;
    policy.compute = format;
    policy = Policy::parse(policy.name());
}

/// Applies one value of a sweep to a project that has one variant.
void applyValue(Project& project, std::string key, const std::string& value) {
    if (key.find('.') == std::string::npos) std::ranges::replace(key, '-', '_');
    Variant& variant = project.variants.front();
    if (key == "policy") {
        variant.policies.global = Policy::parse(value);
    } else if (key == "mantissa_bits" || key == "exponent_bits") {
        changeBits(variant.policies.global, key == "mantissa_bits", value);
    } else if (key == "loss_scale") {
        parseLossScaleInto(value, variant.lossScale);
    } else if (key == "update") {
        variant.policies.update = kUpdateModes.parse(value);
    } else if (key == "framework") {
        variant.policies.framework = kFrameworks.parse(value);
    } else if (key == "seed" || key == "training.seed") {
        refuse("seeds are counted, not listed. Give their number, and the first as the project's seed.");
    } else if (key == "learning_rate" || key == "batch_size") {
        applySetting(project, fmt::format("{}{}={}", key == "batch_size" ? "training." : "training.optimizer.config.",
                                          key, value));
    } else if (key.find('.') == std::string::npos) {
        refuse("'{}' is not a setting. Use a path in the project file, or one of: {}.", key, joined(sweepShorthands()));
    } else {
        const Path weights = project.weightsPath;
        applySetting(project, key + '=' + value);
        if (project.weightsPath.lexically_normal() != weights.lexically_normal()) loadWeights(project);
    }
}

/// Adds a copy of `base` for each value, and names its variant after that value.
void addCopyForEachValue(const Project& base, const SweepParameter& parameter, std::vector<Project>& all) {
    const std::string shortKey = parameter.key.substr(parameter.key.rfind('.') + 1);
    for (const std::string& value : parameter.values) {
        Project& project = all.emplace_back(base);
        within(parameter.key + '=' + value, [&] { applyValue(project, parameter.key, value); });
        const Variant& before = base.variants.front();
        Variant& variant = project.variants.front();
        // A variant called "bfloat16" would mislead under another policy, so the new policy replaces that name.
        const bool setsPolicy = shortKey == "policy" || shortKey.ends_with("bits");
        const size_t rest = std::min(before.name.find(", "), before.name.size());
        variant.name = setsPolicy && variant.policies.overrides == before.policies.overrides
                           ? variant.policies.global.name() + before.name.substr(rest)
                           : fmt::format("{}, {}={}", before.name, shortKey, value);
    }
}

/// Whether `experiment` has room for another variant, and differs from `alone` only in its variants. They
/// share a twin, so they must be of one framework.
bool canJoin(Project experiment, const Project& alone) {
    if (experiment.variants.size() >= kMaxVariantsInLockstep) return false;
    if (experiment.variants.front().policies.framework != alone.variants.front().policies.framework) return false;
    experiment.variants = alone.variants;
    return experiment == alone;
}

}  // namespace

SweepParameter SweepParameter::parse(const std::string& given) {
    const size_t equals = given.find('=');
    if (equals == 0 || equals == std::string::npos)
        refuse("write it as KEY=A,B, such as policy=mixed_bfloat16,mixed_float16.");
    SweepParameter parameter{given.substr(0, equals), {""}};
    int depth = 0;
    bool quoted = false;
    for (const char letter : given.substr(equals + 1)) {
        quoted ^= letter == '"';
        if (!quoted) depth += letter == '[' || letter == '{' ? 1 : letter == ']' || letter == '}' ? -1 : 0;
        if (letter == ',' && depth == 0 && !quoted) {
            parameter.values.emplace_back();
        } else if (letter != ' ' || !parameter.values.back().empty()) {
            parameter.values.back() += letter;
        }
    }
    for (std::string& value : parameter.values) {
        value.erase(value.find_last_not_of(' ') + 1);
        if (value.empty()) refuse("one of the values of {} is empty.", parameter.key);
    }
    return parameter;
}

const std::vector<std::string>& sweepShorthands() {
    static const std::vector<std::string> keys{"policy", "mantissa_bits", "exponent_bits", "loss_scale",
                                               "update", "framework",     "learning_rate", "batch_size"};
    return keys;
}

std::vector<Project> planSweep(const Project& project, const std::vector<SweepParameter>& parameters, int64_t seeds) {
    auto runs = static_cast<double>(seeds * std::ssize(project.variants));
    for (const SweepParameter& parameter : parameters) runs *= static_cast<double>(parameter.values.size());
    for (const SweepParameter& parameter : parameters) {
        if (std::ranges::count(parameters, parameter.key, &SweepParameter::key) > 1)
            refuse("{} is varied twice. Give all its values in one list.", parameter.key);
    }
    if (runs > kMaxSweepRuns) refuse("that is {:g} runs; the limit is {}.", runs, kMaxSweepRuns);
    if (project.training.seed > kMaxSeed - (seeds - 1)) refuse("the seeds would pass the limit of {}.", kMaxSeed);

    std::vector<Project> combinations;
    for (const Variant& variant : project.variants) combinations.emplace_back(project).variants = {variant};
    for (const SweepParameter& parameter : parameters) {
        for (const Project& base : std::exchange(combinations, {})) addCopyForEachValue(base, parameter, combinations);
    }
    std::vector<Project> experiments;
    for (auto alone = combinations.begin(); alone != combinations.end(); ++alone) {
        if (std::find(combinations.begin(), alone, *alone) != alone) continue;
        within(alone->variants.front().name, [&] { checkTrainable(*alone); });
        const auto shared =
            std::ranges::find_if(experiments, [&](const Project& other) { return canJoin(other, *alone); });
        if (shared == experiments.end()) {
            experiments.push_back(*alone);
        } else {
            shared->variants.push_back(alone->variants.front());
        }
    }
    std::vector<Project> all;
    for (int64_t offset = 0; offset < seeds; ++offset) {
        for (const Project& experiment : experiments) all.emplace_back(experiment).training.seed += offset;
    }
    return all;
}

}  // namespace mantissa
