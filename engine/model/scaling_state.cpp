#include "engine/model/scaling_state.h"

#include <algorithm>

#include "engine/model/initializers.h"

namespace mantissa {

bool isScalingState(std::string_view name) {
    for (const std::string_view suffix : {kScaleSuffix, kHistorySuffix, kAccumulatedAmaxSuffix}) {
        if (!name.ends_with(suffix)) continue;
        name.remove_suffix(suffix.size());
        return std::ranges::any_of(kScaledTensors, [&](std::string_view tensor) { return name.ends_with(tensor); });
    }
    return false;
}

Array initialScalingState(const Variable& state, const Weights& saved) {
    const auto found = saved.find(state.name);
    if (found != saved.end() && found->second.shape == state.type.shape) return found->second;
    return initialValues(state.initializer, state.type.shape, RandomKey());
}

std::vector<Variable> allScalingState(const LoweredModel& model) {
    std::vector<Variable> all = model.scalingState;
    all.insert(all.end(), model.amaxHistories.begin(), model.amaxHistories.end());
    return all;
}

std::vector<const Variable*> variablesAndScalingState(const LoweredModel& model) {
    using Owner = std::pair<std::string, std::string>;
    std::map<Owner, const Variable*> lastVariables;
    for (const Variable& variable : model.variables) lastVariables[{variable.layer, variable.sublayerPath}] = &variable;
    std::map<const Variable*, std::vector<const Variable*>> followers;
    for (const Variable& state : model.scalingState)
        followers[lastVariables.at({state.layer, state.sublayerPath})].push_back(&state);

    std::vector<const Variable*> all;
    for (const Variable& variable : model.variables) {
        all.push_back(&variable);
        std::ranges::copy(followers[&variable], std::back_inserter(all));
    }
    return all;
}

}  // namespace mantissa
