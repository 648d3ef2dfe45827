#include "engine/training/nudged_twin.h"

#include <cmath>

#include "engine/diagnostics/verdict/evidence.h"
#include "engine/numerics/random.h"

namespace mantissa {

int64_t countNudgedSteps(const TrainingConfig& training, int64_t totalSteps, const std::vector<Variable>& variables) {
    constexpr int64_t kMaxParametersByDefault = int64_t{1} << 26;
    constexpr double kDefaultFraction = 0.1;
    int64_t parameters = 0;
    for (const Variable& variable : variables) parameters += variable.type.size();
    const double fraction = training.nudgedTwin.value_or(parameters <= kMaxParametersByDefault ? kDefaultFraction : 0);
    return static_cast<int64_t>(fraction * static_cast<double>(totalSteps));
}

Weights nudgeWeights(Weights weights, const std::vector<Variable>& variables, uint64_t seed) {
    for (const Variable& variable : variables) {
        if (!variable.trainable) continue;
        Array& array = weights.at(variable.name);
        const RandomKey key = RandomKey(seed).with("nudge").with(variable.name);
        std::vector<float> values(array.size());
        for (uint32_t i = 0; i < values.size(); ++i) {
            const auto value = static_cast<float>(array.at(i));
            values[i] = value * ((key.bits32(i) & 1U) == 0 ? 1 - kNudge : 1 + kNudge);
        }
        array.values = std::move(values);
    }
    return weights;
}

std::optional<double> finishNudgedStep(RunGroup& group, const PendingStep& step) {
    if (!group.nudgesAt(step.number) || !group.drift) return std::nullopt;
    Trainer& nudged = *group.nudged.trainer;
    const bool wasQueued = step.wasCommitted(nudged);
    group.nudged.hasFailed = step.finish(nudged).cause.has_value();
    if (group.nudged.hasFailed) return std::nullopt;
    return wasQueued ? step.drift() : group.drift->measure(nudged.runner(), group.twin.trainer->runner())();
}

}  // namespace mantissa
