#include "app/cli/options/policy_options.h"

#include <fnmatch.h>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "engine/model/lowering.h"
#include "engine/model/modules.h"
#include "engine/numerics/number_representation.h"
#include "engine/project/loss_scale_config.h"

namespace mantissa::cli {
namespace {

/// `assignment` is NAME=POLICY. NAME is a layer's name, or else a class, a nested model or a glob pattern.
void applyLayerPolicy(const std::string& assignment, const Graph& graph, Policies& policies) {
    const size_t equals = assignment.rfind('=');
    if (equals == std::string::npos) refuse("write it as NAME=POLICY, such as logits=float32.");
    const std::string name = assignment.substr(0, equals);
    const Policy policy = Policy::parse(assignment.substr(equals + 1));
    // A PyTorch module takes its submodules with it, as Module.to() does.
    if (const Layer* const named = graph.findLayer(name); named != nullptr && named->className != kModuleClass) {
        policies.overrides[name] = policy;
        return;
    }
    bool matched = false;
    for (const Layer& layer : graph.layers) {
        if (layer.name == name || displayClassOf(layer) == name ||
            layer.name.starts_with(name + (layer.className == kModuleClass ? "." : "/")) ||
            fnmatch(name.c_str(), layer.name.c_str(), 0) == 0) {
            policies.overrides[layer.name] = policy;
            matched = true;
        }
    }
    if (matched) return;
    std::vector<std::string> names;
    names.reserve(graph.layers.size());
    for (const Layer& layer : graph.layers) names.push_back(layer.name);
    refuse("no layer's name or class matches '{}'. The layers are: {}.", name, shortList(names));
}

void addChange(int64_t step, const std::string& assignment, const Project& project, PlannedChanges& changes) {
    const size_t equals = std::min(assignment.find('='), assignment.size());
    const std::string key = assignment.substr(0, equals + 1), value = assignment.substr(key.size());
    if (key == "learning-rate=" || key == "learning_rate=") {
        const double rate = parseNumber(value);
        if (!std::isfinite(rate) || rate < 0) refuse("the learning rate must be a number of at least 0.");
        changes[step].learningRate = rate;
        return;
    }
    if (key == "loss-scale=" || key == "loss_scale=") {
        const double scale = parseNumber(value);
        if (!std::isfinite(scale) || scale <= 0) refuse("the loss scale must be a number above 0.");
        changes[step].lossScale = scale;
        return;
    }
    for (size_t i = 0; i < project.variants.size(); ++i) {
        const Policies& start = project.variants[i].policies;
        Policies policies = policiesPlannedAfter(step, changes, i, start);
        if (key == "policy=") {
            policies.global = Policy::parse(value);
        } else if (key == "layer-policy=") {
            applyLayerPolicy(value, project.graph, policies);
        } else if (key == "update=") {
            policies.update = kUpdateModes.parse(value);
        } else {
            refuse(
                "after the step, write policy=P, layer-policy=NAME=P, update=MODE, learning-rate=NUMBER or "
                "loss-scale=NUMBER.");
        }
        planPolicies(step, policies, changes, i, start);
    }
}

}  // namespace

void PolicyOptions::declare(ArgumentParser& parser) {
    parser.option("--policy", "P", &global, "The global policy, such as mixed_bfloat16. Layers' own stay");
    parser.repeated("--layer-policy", "NAME=P", &layers,
                    "The policy of a layer, a pattern (block1/*) or a class (Softmax)");
}

void PolicyOptions::applyTo(Policies& policies, const Graph& graph) const {
    if (global) policies.global = within("--policy", [&] { return Policy::parse(*global); });
    for (const std::string& assignment : layers)
        within("--layer-policy " + assignment, [&] { applyLayerPolicy(assignment, graph, policies); });
}

Argument UpdateOptions::declare(ArgumentParser& parser) {
    return parser.option("--update", "MODE", &mode, "How narrow variables take updates: nearest, stochastic or kahan");
}

void UpdateOptions::applyTo(Policies& policies) const {
    if (mode) policies.update = within("--update", [&] { return kUpdateModes.parse(*mode); });
}

void PrecisionOptions::declare(ArgumentParser& parser) {
    parser.option("--loss-scale", "MODE", &lossScale, "auto, dynamic, off, or a fixed number");
    update.declare(parser);
}

void PrecisionOptions::applyTo(Variant& variant) const {
    update.applyTo(variant.policies);
    if (lossScale) within("--loss-scale", [&] { parseLossScaleInto(*lossScale, variant.lossScale); });
}

void ChangeOptions::declare(ArgumentParser& parser) {
    parser.repeated(
        "--at", "STEP:KEY=VALUE", &entries,
        "After that step, change the policy, a layer-policy, the update, the learning-rate or the loss-scale");
}

void ChangeOptions::addTo(PlannedChanges& changes, const Project& project, int64_t firstStep) const {
    std::multimap<int64_t, std::string> byStep;
    for (const std::string& given : entries) {
        int64_t step = -1;
        const char* const end = std::from_chars(given.data(), given.data() + given.size(), step).ptr;
        if (step < 0 || *end != ':') refuse("--at {}: write it as STEP:KEY=VALUE, such as 100:policy=float32.", given);
        if (step < firstStep) refuse("--at {}: the backup is of step {}, which is later.", step, firstStep);
        byStep.emplace(step, given);
    }
    for (const auto& entry : byStep) {
        const std::string& given = entry.second;
        within("--at " + given, [&] { addChange(entry.first, given.substr(given.find(':') + 1), project, changes); });
    }
    for (const auto& [step, change] : changes) {
        for (const auto& entry : change.policies)
            within(fmt::format("--at {}", step), [&] { lower(project.graph, entry.second).requireDeclaredDtypes(); });
    }
}

}  // namespace mantissa::cli
