#include "engine/data/data_compatibility.h"

#include "engine/io/project/project_json.h"

namespace mantissa {

std::optional<std::string> compatibilityCacheKey(const Project& project, const LoweredModel& model) {
    if (project.data.empty() || !model.diagnostics.empty()) return std::nullopt;
    std::string key = projectJson({.data = project.data, .training = {.losses = project.training.losses}}, {});
    for (const auto* tensors : {&model.inputs, &model.outputs}) {
        for (const auto& [name, tensor] : *tensors)
            key += fmt::format("\n{}{}{}", name, describe(model.program.shape(tensor)),
                               model.program.type(tensor).isReal());
    }
    for (const auto& [name, sample] : model.dynamicInputs) key += name + describe(sample);
    for (const NamedTensor& input : model.inputs)
        key += fmt::format(" {}", model.vocabularySizeOf(input.tensor).value_or(0));
    return key + fmt::format("{}{}", project.weights->empty(), model.carried.empty());
}

DataCompatibility checkDataCompatibility(const Project& project, const Cancelled& cancelled) {
    const Project sampled{.graph = project.graph, .weights = project.weights, .data = project.data};
    DataCompatibility result;
    const auto attempt = [&](const std::vector<Objective>& objectives) {
        try {
            const OpenedData data = openData(sampled, objectives, cancelled);
            result.ranges = data.ranges;
            result.notices = data.notices;
            if (!data.graph || data.graph == project.graph) result.sample = data.source->training(1);
        } catch (const InputError& error) {
            if (result.problem.empty()) result.problem = error.what();
        }
    };
    std::vector<Objective> objectives;
    try {
        objectives = makeTask(project.graph, {.losses = project.training.losses}).objectives;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a wrong loss is not the data's problem.
    }
    attempt(objectives);
    if (!result.problem.empty() && !objectives.empty()) attempt({});
    return result;
}

}  // namespace mantissa
