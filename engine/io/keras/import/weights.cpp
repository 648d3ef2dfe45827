#include "engine/io/keras/import/weights.h"

#include <algorithm>
#include <charconv>

#include "engine/io/keras/config_json.h"
#include "engine/model/catalogue.h"
#include "engine/model/channels_first.h"
#include "engine/model/layers/lora.h"
#include "engine/model/scaling_state.h"
#include "engine/model/traced_layers.h"

namespace mantissa {
namespace {

/// Removes the layer's invalid settings, which the user may yet correct, and fills in the required ones.
Layer withValidSettings(Layer layer, const LayerSpec& spec) {
    Fields fields = spec.fields;
    for (Field& field : fields) field.required = false;
    std::erase_if(layer.config, [&](const auto& entry) {
        const Config alone{entry};
        return whyRefused([&] { std::ignore = Settings(fields, alone, false); }).has_value();
    });
    layer.config.merge(spec.initialConfig());
    return layer;
}

/// Lists a layer's variables by lowering it alone on trial inputs. Which variables it has does not depend on its input,
/// so any input that it accepts will do.
std::vector<Variable> variablesInIsolation(const Layer& saved) {
    const LayerSpec* const spec = findLayerSpec(saved.className);
    if (spec == nullptr || spec->ports.empty()) return {};
    Layer layer = withValidSettings(saved, *spec);
    layer.config.erase(kDataFormat);
    const Config inner = innermost(layer).config;
    const bool hasGroups = inner.contains("groups") && inner.at("groups").is<int64_t>();
    const int64_t features = hasGroups ? std::max<int64_t>(1, inner.at("groups").as<int64_t>()) : 1;
    for (const int64_t length : {features, int64_t{16}, int64_t{256}}) {
        for (Shape sample{features}; sample.size() <= 5; sample.insert(sample.begin(), length)) {
            Graph graph;
            const Source input =
                graph.add({layer.name + " input", kInputClass, {{"batch_shape", batchShapeOf(sample)}}});
            graph.outputs = {{layer.name, graph.add(layer, std::vector(spec->ports.front().minConnections, input))}};
            if (LoweredModel lowered = lower(graph, {}); lowered.diagnostics.empty())
                return std::move(lowered.variables);
        }
    }
    return {};
}

/// The name that older releases of Keras give to the group "layers".
constexpr std::string_view kOldRoot = "_layer_checkpoint_dependencies";

/// The inverse of numberedName(): "dense_2" gives {"dense", 2}.
std::pair<std::string, size_t> splitNumberedName(const std::string& name) {
    const size_t underscore = name.rfind('_');
    size_t number = 0;
    if (underscore == std::string::npos) return {name, 0};
    const auto [end, error] = std::from_chars(name.data() + underscore + 1, name.data() + name.size(), number);
    return error == std::errc() && *end == '\0' ? std::pair(name.substr(0, underscore), number)
                                                : std::pair(name, size_t{0});
}

/// The numbers that layers have under kOldRoot, by parent path and class. They have gaps, since each layer with weights
/// took two, so a layer's current number is its rank in the set.
using OldNumbers = std::map<std::string, std::set<size_t>>;

std::string currentPath(std::string path, OldNumbers& numbers) {
    // Keras 2 joins the names with the system's separator, so Windows gives "layers\lstm\cell/vars/0". They are the
    // names of classes and attributes, so a backslash means nothing else.
    std::ranges::replace(path, '\\', '/');
    std::string current;
    for (size_t start = 1, end = 0; start < path.size(); start = end + 1) {
        end = std::min(path.find('/', start), path.size());
        std::string name = path.substr(start, end - start);
        if (const std::string before = path.substr(0, start - 1); before.ends_with(kOldRoot)) {
            const auto [kind, number] = splitNumberedName(name);
            std::set<size_t>& taken = numbers[fmt::format("{}/{}", before, kind)];
            const auto earlier = std::distance(taken.begin(), taken.insert(number).first);
            name = numberedName(kind, earlier);
        }
        if (name == kOldRoot) name = "layers";
        if (name.starts_with('_') && name.ends_with("_dense")) name.erase(0, 1);
        current += '/' + name;
    }
    return current;
}

Array readCheckedWeight(const Hdf5Contents& file, const std::string& path, const SavedVariable& variable) {
    return within(fmt::format("the weight '{}'", variable.name), [&] {
        const Array& array = file.array(path);
        if (variable.shape && array.shape != *variable.shape)
            refuse("it was saved as {}, but the layer needs {}.", describe(array.shape), describe(*variable.shape));
        if (!variable.isInteger && std::holds_alternative<std::vector<int32_t>>(array.values))
            refuse("it is not floating-point. Quantised models are not supported.");
        return array;
    });
}

using Variables = std::vector<const SavedVariable*>;

/// Matches a nested model's datasets to its variables by the layer names in their paths, which works even beside a
/// layer whose variables are unknown. Returns nothing unless each layer's name is in exactly as many paths as it has
/// variables.
std::optional<std::vector<std::string>> pathsByName(const std::vector<std::string>& listed, const std::string& group,
                                                    const KerasModel& model, const Variables& variables) {
    std::vector<std::string> paths;
    while (paths.size() < variables.size()) {
        const std::string& layer = variables[paths.size()]->layer;
        const std::string name = '/' + model.origins.at(layer).ownName + '/';
        const auto isNamed = [&](const std::string& path) {
            return path.find(name, group.size()) != std::string::npos;
        };
        if (std::ranges::count_if(listed, isNamed) != std::ranges::count(variables, layer, &SavedVariable::layer))
            return std::nullopt;
        std::ranges::copy_if(listed, std::back_inserter(paths), isNamed);
    }
    return std::set(paths.begin(), paths.end()).size() == paths.size() ? std::optional(paths) : std::nullopt;
}

}  // namespace

std::vector<SavedVariable> savedVariables(const KerasModel& model, const LoweredModel& lowered) {
    std::set<std::string> loweredLayers;
    for (size_t node = 0; node < model.graph.nodes.size(); ++node) {
        if (!lowered.results[node].empty()) loweredLayers.insert(model.graph.nodes[node].layer);
    }
    std::vector<SavedVariable> variables;
    const auto add = [&](const Variable& variable, const std::optional<Shape>& shape) {
        variables.push_back(
            {variable.name, variable.layer, variable.sublayerPath, shape, variable.trainable, !variable.type.isReal()});
    };
    for (const Variable* variable : variablesAndScalingState(lowered)) {
        if (loweredLayers.contains(variable->layer)) add(*variable, variable->type.shape);
    }
    for (const Layer& layer : model.graph.layers) {
        if (loweredLayers.contains(layer.name) || model.operations.contains(layer.name)) continue;
        for (const Variable& variable : variablesInIsolation(layer)) add(variable, std::nullopt);
    }
    std::ranges::stable_sort(
        variables, {}, [&](const SavedVariable& each) -> const auto& { return model.origins.at(each.layer).position; });
    return variables;
}

Hdf5Contents withCurrentPaths(Hdf5Contents file) {
    OldNumbers numbers;
    for (const std::string& group : file.groups) currentPath(group, numbers);
    Hdf5Contents renamed;
    for (auto& [path, array] : file.arrays) renamed.arrays[currentPath(path, numbers)] = std::move(array);
    for (auto& [path, why] : file.errors) renamed.errors[currentPath(path, numbers)] = std::move(why);
    return renamed;
}

void mergeSharedLayers(KerasModel& model, const Hdf5Contents& file) {
    const auto isStored = [&](const Layer& layer) {
        const std::string group = model.origins.at(layer.name).weightGroup + '/';
        const auto next = file.arrays.lower_bound(group);
        return next != file.arrays.end() && next->first.starts_with(group);
    };
    std::map<std::string, Layer> stored;
    for (const Layer& layer : model.graph.layers) {
        if (isStored(layer)) stored.emplace(model.origins.at(layer.name).ownName, layer);
    }
    std::map<std::string, std::string> replacements;
    std::erase_if(model.graph.layers, [&](const Layer& layer) {
        const auto first = stored.find(model.origins.at(layer.name).ownName);
        if (first == stored.end() || isStored(layer)) return false;
        if (first->second.className != layer.className || first->second.config != layer.config) return false;
        model.policies.erase(layer.name);
        return replacements.emplace(layer.name, first->second.name).second;
    });
    if (replacements.empty()) return;
    for (Node& node : model.graph.nodes) {
        if (replacements.contains(node.layer)) node.layer = replacements[node.layer];
    }
    listCallsByLayer(model.graph);
}

Weights readArchiveWeights(const Hdf5Contents& file, const KerasModel& model,
                           const std::vector<SavedVariable>& variables) {
    std::map<std::string, int> counts;
    Weights weights;
    for (const SavedVariable& variable : variables) {
        if (isLoraFactor(variable.name) && model.graph.findLayer(variable.layer)->className != kTracedClass) {
            if (variable.shape)
                weights[variable.name] = {*variable.shape, std::vector<float>(elementCount(*variable.shape))};
            continue;
        }
        OldNumbers none;
        const std::string group =
            model.origins.at(variable.layer).weightGroup + currentPath(variable.sublayerPath, none);
        weights[variable.name] = readCheckedWeight(file, fmt::format("{}/vars/{}", group, counts[group]++), variable);
    }
    return weights;
}

std::vector<std::string> legacyWeightPaths(const Hdf5Contents& file, const std::string& group) {
    std::vector<std::string> paths;
    const auto addFrom = [&](const std::string& attribute) {
        const auto names = file.attributes.find(group + "@weight_names" + attribute);
        if (names == file.attributes.end()) return false;
        for (const std::string& name : names->second) paths.push_back(fmt::format("{}/{}", group, name));
        return true;
    };
    // Keras splits a long list into weight_names0, weight_names1 and so on.
    for (int part = 0; addFrom(std::to_string(part));) ++part;
    if (paths.empty()) addFrom("");
    return paths;
}

Weights readLegacyWeights(const Hdf5Contents& file, const KerasModel& model,
                          const std::vector<SavedVariable>& variables) {
    std::map<std::string, Variables> byOuterLayer;
    for (const SavedVariable& variable : variables)
        byOuterLayer[model.origins.at(variable.layer).outerName].push_back(&variable);
    Weights weights;
    for (auto& [outer, own] : byOuterLayer) {
        const std::string group = "/model_weights/" + outer;
        std::vector<std::string> paths = legacyWeightPaths(file, group);
        const bool isNested = own.front()->layer != outer;
        if (const auto named = isNested ? pathsByName(paths, group, model, own) : std::nullopt) {
            paths = *named;
        } else if (paths.size() != own.size()) {
            refuse("layer '{}': the file has {} for it, but it needs {}.", outer, counted(std::ssize(paths), "weight"),
                   own.size());
        } else {
            // Keras lists the trainable weights first.
            std::ranges::stable_partition(own, &SavedVariable::trainable);
        }
        for (size_t i = 0; i < own.size(); ++i) weights[own[i]->name] = readCheckedWeight(file, paths[i], *own[i]);
    }
    return weights;
}

}  // namespace mantissa
