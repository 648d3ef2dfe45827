#include "engine/project/project.h"

#include <algorithm>
#include <set>

#include "engine/model/scaling_state.h"
#include "engine/model/tied_weights.h"
#include "engine/project/saved_optimizer_state.h"

namespace mantissa {
namespace {

std::string layerOf(const std::string& weight) {
    return weight.substr(0, weight.rfind('/'));
}

void dropWeights(Project& project, const std::function<bool(const Weights::value_type&)>& shouldDrop) {
    if (std::ranges::none_of(*project.weights, shouldDrop)) return;
    Weights kept;
    std::ranges::remove_copy_if(*project.weights, std::inserter(kept, kept.end()), shouldDrop);
    if (kept.empty()) project.weightsPath.clear();
    project.weights = std::make_shared<const Weights>(std::move(kept));
    renameOrDropSlots(project,
                      [&](const std::string& weight) { return project.weights->contains(weight) ? weight : ""; });
}

}  // namespace

const Variant& Project::variant(const std::string& name) const {
    std::vector<std::string> names;
    for (const Variant& candidate : variants) {
        if (names.emplace_back(candidate.name) == name) return candidate;
    }
    refuse("there is no variant '{}'. The project has: {}.", name, joined(names));
}

std::vector<Path> Project::inputFiles() const {
    std::vector<Path> files = openedFrom;
    for (const Path& path : {weightsPath, data.path, data.validationPath, tokenizer ? tokenizer->path : Path()}) {
        const Path full = path.empty() ? path : std::filesystem::absolute(path).lexically_normal();
        if (!full.empty() && std::ranges::count(files, full) == 0) files.push_back(full);
    }
    return files;
}

void Project::removeLayer(const std::string& name) {
    dropWeights(*this, [&](const auto& entry) { return layerOf(entry.first) == name; });
    graph.remove(name);
    for (Layer& layer : graph.layers)
        retie(layer, [&](const std::string& owner) { return owner == name ? "" : owner; });
    for (Variant& each : variants) each.policies.overrides.erase(name);
    std::erase_if(training.losses, [&](const OutputLoss& term) {
        return std::ranges::count(graph.outputs, term.output, &Output::name) == 0;
    });
}

void Project::dropAllWeights() {
    dropWeights(*this, [](const auto&) { return true; });
    data.copyPreprocessingFrom({});
}

void Project::renameWeights(const std::string& layer, const std::string& name) {
    if (std::ranges::none_of(*weights, [&](const auto& entry) { return layerOf(entry.first) == layer; })) return;
    const auto newName = [&](const std::string& key) {
        return layerOf(key) == layer ? name + key.substr(layer.size()) : key;
    };
    Weights renamed;
    for (const auto& [key, array] : *weights) renamed[newName(key)] = array;
    weights = std::make_shared<const Weights>(std::move(renamed));
    renameOrDropSlots(*this, newName);
}

void Project::dropMismatchedWeights() {
    if (weights->empty()) return;
    const LoweredModel model = lower(graph, {});
    std::map<std::string, Shape> shapes;
    for (const Variable& variable : model.variables) shapes[variable.name] = variable.type.shape;
    std::set<std::string> validLayers;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
        if (!model.results[node].empty()) validLayers.insert(graph.nodes[node].layer);
    }
    dropWeights(*this, [&](const auto& entry) {
        const auto shape = shapes.find(entry.first);
        return validLayers.contains(layerOf(entry.first)) && !isScalingState(entry.first) &&
               (shape == shapes.end() || shape->second != entry.second.shape);
    });
}

std::shared_ptr<const Weights> sharedWeights(std::vector<NamedArray> arrays) {
    Weights byName;
    for (NamedArray& each : arrays) byName[each.name] = std::move(each.array);
    return std::make_shared<const Weights>(std::move(byName));
}

std::optional<std::string> checkWeights(const Project& project, const std::vector<Variable>& variables) {
    if (project.weightsPath.empty()) return std::nullopt;
    const std::string file = project.weightsPath.string();
    std::set<std::string> unused;
    for (const auto& entry : *project.weights) {
        if (!isScalingState(entry.first)) unused.insert(entry.first);
    }
    std::vector<std::string> missing;
    for (const Variable& variable : variables) {
        if (unused.erase(variable.name) == 0) {
            missing.push_back(variable.name);
        } else {
            within(fmt::format("{}: the weight '{}'", file, variable.name),
                   [&] { variable.requireFits(project.weights->at(variable.name)); });
        }
    }
    if (!missing.empty() && missing.size() == variables.size()) {
        refuse("{} holds none of this model's weights, which are {}. It has {}.", file, shortList(missing),
               shortList(unused));
    }
    if (missing.empty() && unused.empty()) return std::nullopt;
    return fmt::format("Not all of {} fits the model. Unused: {}. Drawn from the seed: {}.", file, shortList(unused),
                       shortList(missing));
}

namespace {

/// A verdict on such a variant would be one on the policy that its recipe is built on.
std::optional<std::string> describeIdleRecipe(const Graph& graph, const Policies& policies) {
    const std::optional<Recipe>& recipe = policies.global.recipe;
    if (!recipe || !recipe->linearOnly) return std::nullopt;
    const LoweredModel model = lower(graph, policies);
    if (!model.quantizedLayers.empty() || !model.diagnostics.empty()) return std::nullopt;
    return fmt::format(
        "{} quantizes nothing here, since it takes only linear layers whose sizes are multiples of {}. To try it on "
        "every product, add +layers:all.",
        recipe->name(), recipe->featureMultiple());
}

}  // namespace

std::vector<std::string> projectNotices(const Project& project) {
    std::vector<std::string> notices = project.notes;
    if (const auto notice = checkWeights(project, lower(project.graph, {}).variables)) notices.push_back(*notice);
    if (const auto notice = describeResumedOptimizer(project)) notices.push_back(*notice);
    for (const Variant& variant : project.variants) {
        if (const auto notice = describeIdleRecipe(project.graph, variant.policies)) notices.push_back(*notice);
    }
    return notices;
}

}  // namespace mantissa
