#include "engine/diagnostics/layer_report.h"

#include <algorithm>
#include <set>

#include "engine/model/modules.h"
#include "engine/ops/instruction.h"

namespace mantissa {

std::vector<LayerReport> reportLayers(const Graph& graph, const LoweredModel& model) {
    const Program& program = model.program;
    std::vector<LayerReport> reports;
    std::map<std::string, size_t> reportIndices;
    for (const Layer& layer : graph.layers) {
        reportIndices[layer.name] = reports.size();
        LayerReport& report = reports.emplace_back(LayerReport{layer.name, displayClassOf(layer)});
        if (model.policies.contains(layer.name)) report.policy = model.policies.at(layer.name);
    }
    // A layer shows the result of its first call, and a module that of its last operations.
    std::set<std::string_view> reported;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
        if (model.results[node].empty() ||
            (!reported.insert(graph.nodes[node].layer).second && !graph.nodes[node].code))
            continue;
        LayerReport& report = reports[reportIndices.at(graph.nodes[node].layer)];
        report.output = model.results[node].front().shape;
        report.outputDtype = dtypeOf(program.type(model.results[node].front().tensor));
    }

    // A framework may cast a variable in the midst of a layer's formula, as Keras does in Normalization.
    std::map<TensorId, Format> castTo;
    for (const auto& [operation, origin] : program.instructions) {
        const Map* const map = std::get_if<Map>(&operation);
        if (map != nullptr && map->function.isIdentity() && program.type(map->y).isReal())
            castTo.emplace(program.owner(map->x), program.format(map->y));
    }
    std::set<TensorId> variables;
    for (const Variable& variable : model.variables) {
        variables.insert(variable.tensor);
        const std::string stored = dtypeOf(variable.type);
        const auto cast = castTo.find(variable.tensor);
        const Format readAs =
            variable.readAs == variable.type.format && cast != castTo.end() ? cast->second : variable.readAs;
        reports[reportIndices.at(variable.layer)].variables.push_back(
            {variable.name.substr(variable.layer.size() + 1), variable.type.shape, stored,
             variable.type.isReal() ? readAs.name() : stored,
             variable.trainable ? model.policies.at(variable.layer).slotFormat().name() : ""});
    }
    for (const auto& [operation, origin] : program.instructions) {
        const Map* const map = std::get_if<Map>(&operation);
        if (map == nullptr || variables.contains(map->x)) continue;
        const std::string from = dtypeOf(program.type(map->x));
        std::vector<std::string>& casts = reports[reportIndices.at(graph.nodes[origin.node].layer)].casts;
        if (from != dtypeOf(program.type(map->y)) && std::ranges::count(casts, from) == 0) casts.push_back(from);
    }
    return reports;
}

}  // namespace mantissa
