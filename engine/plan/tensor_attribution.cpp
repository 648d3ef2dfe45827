#include "engine/plan/tensor_attribution.h"

#include <algorithm>

#include "engine/ops/instruction.h"

namespace mantissa {

std::string Role::describe() const {
    if (phrase != nullptr) return fmt::format("{}{}", isGradient ? "the gradient of " : "", phrase);
    if (kind == Kind::Inner) return isGradient ? "a gradient inside it" : "a value inside it";
    if (kind == Kind::Loss) return isGradient ? "a gradient inside its loss" : "a value inside its loss";
    return fmt::format("{}{}", isGradient ? "the gradient of its " : "its ",
                       kind == Kind::Weight  ? weight
                       : kind == Kind::Input ? "input"
                                             : "output");
}

TensorAttribution::TensorAttribution(const Program& program, const Graph& graph, const LoweredModel& model,
                                     const GradientMap& gradientMap, std::pair<TensorId, TensorId> lossTensors)
    : program_(program), graph_(graph), model_(model), gradientMap_(gradientMap), lossTensors_(std::move(lossTensors)) {
    for (const Variable& variable : model.variables) {
        variables_[variable.tensor] = &variable;
        if (variable.pending != kNoTensor) variables_[program.owner(variable.pending)] = &variable;
    }
    for (const auto& [operation, origin] : program.instructions) {
        if (origin.pass != Pass::Forward) continue;
        for (const TensorId id : writesOf(operation)) writers_[program.owner(id)] = origin.node;
        if (const auto* map = std::get_if<Map>(&operation); map != nullptr && map->function.isIdentity())
            castsFrom_[program.owner(map->y)] = program.owner(map->x);
    }
}

Role TensorAttribution::ofValue(TensorId owner, size_t node) const {
    const std::string& layer = graph_.nodes.at(node).layer;
    if (owner >= lossTensors_.first && owner < lossTensors_.second) return {layer, Role::Kind::Loss};
    const auto isWrittenHere = [&](TensorId id) { return writers_.contains(id) && writers_.at(id) == node; };
    const TensorId source = castsFrom_.contains(owner) && isWrittenHere(owner) ? castsFrom_.at(owner) : owner;
    if (const auto found = variables_.find(source); found != variables_.end())
        return {layer, Role::Kind::Weight, false, found->second->name.substr(found->second->layer.size() + 1)};
    if (!isWrittenHere(source)) return {layer, Role::Kind::Input};
    const bool isOutput = std::ranges::any_of(
        model_.results[node], [&](const MaskedTensor& result) { return program_.owner(result.tensor) == owner; });
    if (isOutput) return {layer, Role::Kind::Output};
    return {.layer = layer, .phrase = program_.labelOf(owner).phrase};
}

Role TensorAttribution::of(TensorId tensor, const Origin& writtenBy) const {
    const TensorId owner = program_.owner(tensor);
    const std::string& layer = graph_.nodes.at(writtenBy.node).layer;
    if (writtenBy.pass == Pass::Forward) return writers_.contains(owner) ? ofValue(owner, writtenBy.node) : Role{layer};
    const auto forward = gradientMap_.forwardTensors.find(owner);
    if (forward == gradientMap_.forwardTensors.end()) return {layer, Role::Kind::Inner, true};

    const auto policy = model_.policies.find(layer);
    const auto writer = writers_.find(forward->second);
    const bool isOwn = policy != model_.policies.end() && policy->second.gradientFormat() == program_.format(owner);
    const bool belongsToProducer = !isOwn && writer != writers_.end() && writer->second != writtenBy.node;
    Role role = ofValue(forward->second, belongsToProducer ? writer->second : writtenBy.node);
    // If the producing layer only casts, its output looks like its input.
    if (belongsToProducer && role.kind == Role::Kind::Input) role.kind = Role::Kind::Output;
    role.isGradient = true;
    return role;
}

}  // namespace mantissa
