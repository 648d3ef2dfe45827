#include "engine/training/run_changes.h"

#include <algorithm>
#include <utility>

#include "engine/numerics/rounding.h"

namespace mantissa {
namespace {

std::vector<std::string> differences(const Policies& before, const Policies& after) {
    std::vector<std::string> parts;
    if (before.global != after.global) parts.push_back("the policy became " + after.global.name());
    LayerPolicies layers = before.overrides;
    layers.insert(after.overrides.begin(), after.overrides.end());
    std::map<Policy, std::vector<std::string>> moved;
    for (const auto& entry : layers) {
        if (before.of(entry.first) != after.of(entry.first)) moved[after.of(entry.first)].push_back(entry.first);
    }
    for (const auto& [policy, names] : moved)
        parts.push_back(fmt::format("{} took {}", shortList(names), policy.name()));
    if (before.update != after.update) parts.push_back("updates became " + kUpdateModes.of(after.update));
    return parts;
}

}  // namespace

std::optional<EventRecord> applyChange(const RunChange& request, size_t variant, Trainer& trainer, int64_t stepsTaken) {
    Change change{.learningRate = request.learningRate};
    std::vector<std::string> parts;
    if (request.learningRate) {
        trainer.setLearningRate(LearningRate(*request.learningRate));
        parts.push_back(fmt::format("the learning rate became {:g}", *request.learningRate));
    }
    if (const auto policies = request.policies.find(variant); policies != request.policies.end()) {
        const Policies before = trainer.runner().policies();
        const LossScaleMode scaling = trainer.scaler().mode();
        trainer.setPolicies(policies->second);
        if (policies->second != before) change.policies = policies->second;
        for (std::string& part : differences(before, policies->second)) parts.push_back(std::move(part));
        if (trainer.scaler().mode() != scaling)
            parts.push_back("loss scaling is now " + kLossScaleModes.of(trainer.scaler().mode()));
    }
    if (request.lossScale && trainer.scaler().mode() != LossScaleMode::Off) {
        const LossScaleSettings& limits = trainer.scaler().settings();
        trainer.setLossScale(roundTo(std::clamp(*request.lossScale, limits.minimum, limits.maximum), kFloat32));
        change.lossScale = request.lossScale;
        parts.push_back("the loss scale became " + describeMagnitude(trainer.scaler().scale()));
    }
    if (parts.empty()) return std::nullopt;
    return EventRecord{.type = EventType::Change,
                       .step = stepsTaken,
                       .message = fmt::format("After step {}, {}.", stepsTaken, joined(parts, "; ")),
                       .change = change};
}

Policies applyPolicyDiff(Policies current, const Policies& before, const Policies& after) {
    if (before.global != after.global) current.global = after.global;
    if (before.update != after.update) current.update = after.update;
    for (const auto& entry : before.overrides) {
        if (!after.overrides.contains(entry.first)) current.overrides.erase(entry.first);
    }
    for (const auto& [layer, policy] : after.overrides) {
        if (!before.overrides.contains(layer) || before.overrides.at(layer) != policy)
            current.overrides[layer] = policy;
    }
    return current;
}

Policies policiesPlannedAfter(int64_t step, const PlannedChanges& changes, size_t variant, const Policies& start) {
    for (auto change = std::make_reverse_iterator(changes.upper_bound(step)); change != changes.rend(); ++change) {
        if (change->second.policies.contains(variant)) return change->second.policies.at(variant);
    }
    return start;
}

void planPolicies(int64_t step, const Policies& policies, PlannedChanges& changes, size_t variant,
                  const Policies& start) {
    Policies before = policiesPlannedAfter(step, changes, variant, start);
    Policies now = changes[step].policies[variant] = policies;
    for (auto later = changes.upper_bound(step); later != changes.end(); ++later) {
        if (!later->second.policies.contains(variant)) continue;
        Policies& planned = later->second.policies.at(variant);
        now = applyPolicyDiff(now, before, planned);
        before = std::exchange(planned, now);
    }
}

}  // namespace mantissa
