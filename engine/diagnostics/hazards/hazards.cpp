#include "engine/diagnostics/hazards/hazards.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/diagnostics/findings.h"
#include "engine/diagnostics/hazards/hazard_finders.h"
#include "engine/model/modules.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

/// Whether a layer would lose no range or precision anywhere by going from `other` to `policy`.
bool isAtLeastAsWide(const Policy& policy, const Policy& other) {
    return !policy.infers && policy.variable.holds(other.variable) && policy.compute.holds(other.compute) &&
           policy.gradientFormat().holds(other.gradientFormat()) && policy.slotFormat().holds(other.slotFormat()) &&
           (!policy.recipe || policy.recipe == other.recipe);
}

/// A connected group of layers that compute in one format.
struct Island {
    std::set<std::string> layers;
    std::set<Format> before, after;  // The formats that the layers around it compute in.
};

/// Returns the islands in which every layer has a policy of its own. It finds them by union-find.
std::vector<Island> findIslands(const HazardContext& context) {
    const std::vector<Node>& nodes = context.graph.nodes;
    std::map<std::string, size_t> computing;
    for (size_t i = 0; i < nodes.size(); ++i) {
        if (context.model.policies.contains(nodes[i].layer)) computing[nodes[i].name] = i;
    }
    std::vector<std::pair<size_t, size_t>> edges;
    for (const auto& [name, node] : computing) {
        for (const Source& source : nodes[node].sources()) {
            if (computing.contains(source.node)) edges.emplace_back(computing.at(source.node), node);
        }
    }
    const auto formatOf = [&](size_t node) { return context.model.policies.at(nodes[node].layer).compute; };
    std::vector<size_t> parent(nodes.size());
    std::iota(parent.begin(), parent.end(), 0);
    const auto rootOf = [&](size_t node) {
        while (parent[node] != node) node = parent[node] = parent[parent[node]];
        return node;
    };
    for (const auto& [from, to] : edges) {
        if (formatOf(from) == formatOf(to)) parent[rootOf(to)] = rootOf(from);
    }
    std::map<size_t, Island> islands;
    for (const auto& [name, node] : computing) islands[rootOf(node)].layers.insert(nodes[node].layer);
    for (const auto& [from, to] : edges) {
        if (formatOf(from) == formatOf(to)) continue;
        islands[rootOf(from)].after.insert(formatOf(to));
        islands[rootOf(to)].before.insert(formatOf(from));
    }
    std::vector<Island> overridden;
    for (auto& [root, island] : islands) {
        const auto hasOwnPolicy = [&](const std::string& layer) {
            return context.variant.policies.overrides.contains(layer);
        };
        if (std::ranges::all_of(island.layers, hasOwnPolicy)) overridden.push_back(std::move(island));
    }
    return overridden;
}

void findRoundTrips(const HazardContext& context, std::vector<Hazard>& found) {
    if (context.variant.policies.overrides.empty()) return;
    std::map<std::pair<Format, Format>, std::vector<std::string>> trips;
    for (const Island& island : findIslands(context)) {
        const auto around = std::ranges::find_first_of(island.before, island.after);
        if (around == island.before.end()) continue;
        std::ranges::copy(
            island.layers,
            std::back_inserter(trips[{*around, context.model.policies.at(*island.layers.begin()).compute}]));
    }
    for (const auto& [formats, layers] : trips) {
        Hazard& hazard = found.emplace_back(
            Hazard{HazardKind::CastRoundTrip, false, layers,
                   fmt::format("Values are cast from {} to {} for {}, and then back. Each cast is a pass over memory, "
                               "and what comes out is rounded to the narrower of the two.",
                               formats.first.name(), formats.second.name(), shortList(layers))});
        // Widening a layer is how overflows and most hazards are fixed, so no fix is offered that would undo it.
        const auto wouldBeNarrowed = [&](const std::string& layer) {
            return !isAtLeastAsWide(context.variant.policies.global, context.model.policies.at(layer));
        };
        if (std::ranges::any_of(layers, wouldBeNarrowed)) {
            hazard.message += " That is the usual price of keeping a layer wider than the model.";
            continue;
        }
        hazard.fixTitle = "Use the model's policy there";
        hazard.fix = [inside = layers](const FixableSettings& it) {
            for (const std::string& layer : inside) it.variant.policies.overrides.erase(layer);
        };
    }
}

void findShuffledStates(const HazardContext& context, std::vector<Hazard>& found) {
    std::set<std::string> stateful;
    for (const CarriedState& state : context.model.carried) stateful.insert(context.graph.nodes[state.node].layer);
    if (stateful.empty() || !context.training.shuffle) return;
    const std::vector layers(stateful.begin(), stateful.end());
    found.push_back(
        {HazardKind::ShuffledState, true, layers,
         fmt::format("The rows are shuffled, so the state that {} carries into each batch comes from unrelated rows.",
                     shortList(layers)),
         "Keep the rows in order", [](const FixableSettings& it) { it.training.shuffle = false; }});
}

/// An export has only the branches that the model's code took for the dtype that it had then.
void findUnexportedCasts(const HazardContext& context, std::vector<Hazard>& found) {
    const Policies& policies = context.variant.policies;
    if (policies.framework != Framework::PyTorch) return;
    if (const std::vector layers(context.model.mixedOperands.begin(), context.model.mixedOperands.end());
        !layers.empty()) {
        found.push_back(
            {HazardKind::ExportDtype, true, layers,
             fmt::format(
                 "A product has operands of two dtypes in {}. They are cast to one here, but PyTorch raises an error, "
                 "unless the model has a cast that this export does not show. Convert the model before you export it.",
                 shortList(layers))});
        return;
    }
    const Format format = policies.global.variable;
    if (format != kFloat16 && format != kBfloat16) return;
    bool hasParameters = false;
    for (const Layer& layer : context.graph.layers) {
        for (const ModuleWeight& weight : weightsOf(layer)) {
            if (weight.dtype == (format == kFloat16 ? "F16" : "BF16")) return;
            hasParameters = true;
        }
    }
    if (hasParameters)
        found.push_back({HazardKind::ExportDtype,
                         false,
                         {},
                         fmt::format("The model was not exported in {0}, so any code that it has for that dtype alone "
                                     "is missing. To be sure, export it after model.to(torch.{0}).",
                                     format.name())});
}

void findWeightsOutOfRange(const HazardContext& context, std::vector<Hazard>& found) {
    for (const Variable& variable : context.model.variables) {
        const Format format = variable.type.format;
        const auto given = context.weights.find(variable.name);
        if (format.exponentBits >= kFloat32.exponentBits || given == context.weights.end()) continue;
        const double reach = magnitudeOf(given->second);
        if (reach <= format.largest()) continue;
        found.push_back(hazards::withFloat32Fix(
            {HazardKind::WeightRange,
             true,
             {variable.layer},
             fmt::format("The weight {} reaches {}, but is stored in {}, which ends at {}.", variable.name,
                         describeMagnitude(reach), format.name(), describeMagnitude(format.largest()))},
            {variable.layer}));
    }
}

/// Finds the weights and constants, such as a Normalization's variance, that a layer casts to too short a range.
void findOverflowingCasts(const HazardContext& context, std::vector<Hazard>& found) {
    const Program& program = context.model.program;
    std::map<TensorId, const Variable*> variables;
    for (const Variable& variable : context.model.variables) variables[variable.tensor] = &variable;
    std::map<TensorId, const Constant*> constants;
    for (const auto& [operation, origin] : program.instructions) {
        if (const auto* const constant = std::get_if<Constant>(&operation)) constants[constant->y] = constant;
        const auto* const cast = std::get_if<Map>(&operation);
        if (cast == nullptr || !cast->function.isIdentity() || !program.type(cast->y).isReal()) continue;
        const Format format = program.format(cast->y);
        if (format.exponentBits >= kFloat32.exponentBits || program.labelOf(cast->y).isMask) continue;
        std::string subject = "A constant";
        double reach = 0;
        // Each is reported once, however often it is cast.
        if (const auto constant = constants.extract(program.owner(cast->x))) {
            for (const double value : constant.mapped()->values) reach = std::max(reach, std::abs(value));
        } else if (const auto variable = variables.extract(program.owner(cast->x))) {
            const auto given = context.weights.find(variable.mapped()->name);
            if (given == context.weights.end()) continue;
            subject = "The weight " + given->first;
            reach = magnitudeOf(given->second);
        }
        if (reach <= format.largest() || reach > program.format(cast->x).largest()) continue;
        const std::string& layer = context.graph.nodes[origin.node].layer;
        found.push_back(hazards::withFloat32Fix(
            {HazardKind::WeightRange,
             true,
             {layer},
             fmt::format("{} reaches {}, but {} casts it to {}, which ends at {}.", subject, describeMagnitude(reach),
                         layer, format.name(), describeMagnitude(format.largest()))},
            {layer}));
    }
}

}  // namespace

Hazard hazards::withFloat32Fix(Hazard hazard, const std::vector<std::string>& layers) {
    hazard.fixTitle = fmt::format("Run {} in float32",
                                  layers.size() > 2 ? counted(std::ssize(layers), "layer") : joined(layers, " and "));
    hazard.fix = [layers](const FixableSettings& it) {
        Policies& policies = it.variant.policies;
        for (const std::string& layer : layers) {
            if (!isAtLeastAsWide(policies.of(layer), Policy{})) policies.overrides[layer] = Policy{};
        }
    };
    return hazard;
}

std::vector<Hazard> findHazards(const HazardContext& context) {
    std::vector<Hazard> found;
    hazards::findAtInputsAndOutputs(context, found);
    hazards::findInTraining(context, found);
    findWeightsOutOfRange(context, found);
    findOverflowingCasts(context, found);
    findShuffledStates(context, found);
    if (context.model.diagnostics.empty()) findUnexportedCasts(context, found);
    findRoundTrips(context, found);
    if (const std::vector<std::string> emulated = context.backend.emulated(context.model.policies); !emulated.empty()) {
        found.push_back({HazardKind::Emulated,
                         false,
                         {},
                         fmt::format("Emulated on this machine: {}. Results are exact, but the speed says nothing "
                                     "about hardware that has the format.",
                                     joined(emulated))});
    }
    std::ranges::stable_partition(found, &Hazard::serious);
    return found;
}

}  // namespace mantissa
