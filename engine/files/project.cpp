#include "engine/files/project.h"

#include <algorithm>
#include <set>

#include "engine/files/carried_optimizer.h"
#include "engine/plan/plan_check.h"
#include "engine/training/early_stopping.h"

namespace mantissa {
namespace {

std::string layerOf(const std::string& weight) {
    return weight.substr(0, weight.rfind('/'));
}

void dropWeights(Project& project, const std::function<bool(const Weights::value_type&)>& goes) {
    if (std::ranges::none_of(*project.weights, goes)) return;
    Weights kept;
    std::ranges::remove_copy_if(*project.weights, std::inserter(kept, kept.end()), goes);
    if (kept.empty()) project.weightsPath.clear();
    project.weights = std::make_shared<const Weights>(std::move(kept));
    moveSlots(project, [&](const std::string& weight) { return project.weights->contains(weight) ? weight : ""; });
}

}  // namespace

const Variant& Project::variant(const std::string& name) const {
    std::vector<std::string> names;
    for (const Variant& candidate : variants) {
        if (names.emplace_back(candidate.name) == name) return candidate;
    }
    refuse("there is no variant '", name, "'. The project has: ", joined(names), ".");
}

std::vector<Path> Project::inputFiles() const {
    std::vector<Path> files = openedFrom;
    for (const Path& path : {weightsPath, data.path, data.validationPath}) {
        const Path full = path.empty() ? path : std::filesystem::absolute(path).lexically_normal();
        if (!full.empty() && std::ranges::count(files, full) == 0) files.push_back(full);
    }
    return files;
}

void Project::removeLayer(const std::string& name) {
    dropWeights(*this, [&](const auto& entry) { return layerOf(entry.first) == name; });
    graph.remove(name);
    for (Variant& each : variants) each.policies.overrides.erase(name);
    std::erase_if(recipe.losses, [&](const OutputLoss& term) {
        return std::ranges::count(graph.outputs, term.output, &Output::name) == 0;
    });
}

void Project::dropAllWeights() {
    dropWeights(*this, [](const auto&) { return true; });
    data.takeCodingOf({});
}

void Project::renameWeights(const std::string& layer, const std::string& name) {
    if (std::ranges::none_of(*weights, [&](const auto& entry) { return layerOf(entry.first) == layer; })) return;
    const auto newName = [&](const std::string& key) {
        return layerOf(key) == layer ? name + key.substr(layer.size()) : key;
    };
    Weights renamed;
    for (const auto& [key, array] : *weights) renamed[newName(key)] = array;
    weights = std::make_shared<const Weights>(std::move(renamed));
    moveSlots(*this, newName);
}

void Project::dropMisfitWeights() {
    if (weights->empty()) return;
    const LoweredModel model = lower(graph, {});
    std::map<std::string, Shape> shapes;
    for (const Variable& variable : model.variables) shapes[variable.name] = variable.type.shape;
    std::set<std::string> sound;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
        if (!model.results[node].empty()) sound.insert(graph.nodes[node].layer);
    }
    dropWeights(*this, [&](const auto& entry) {
        const auto shape = shapes.find(entry.first);
        return sound.contains(layerOf(entry.first)) && (shape == shapes.end() || shape->second != entry.second.shape);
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
    for (const auto& entry : *project.weights) unused.insert(entry.first);
    std::vector<std::string> drawn;
    for (const Variable& variable : variables) {
        if (unused.erase(variable.name) == 0) {
            drawn.push_back(variable.name);
        } else {
            within(text(file, ": the weight '", variable.name, "'"),
                   [&] { variable.requireFits(project.weights->at(variable.name)); });
        }
    }
    if (!drawn.empty() && drawn.size() == variables.size()) {
        refuse(file, " holds none of this model's weights, which are ", someOf(drawn), ". It has ", someOf(unused),
               ".");
    }
    if (drawn.empty() && unused.empty()) return std::nullopt;
    return text("Not all of ", file, " fits the model. Unused: ", someOf(unused),
                ". Drawn from the seed: ", someOf(drawn), ".");
}

std::vector<std::string> noticesOf(const Project& project) {
    std::vector<std::string> notices = project.notes;
    if (const auto notice = checkWeights(project, lower(project.graph, {}).variables)) notices.push_back(*notice);
    if (const auto notice = describeCarriedOptimizer(project)) notices.push_back(*notice);
    return notices;
}

void checkRecipe(const Project& project) {
    const Task task = makeTask(project.graph, project.recipe);
    std::ignore = LearningRate(project.recipe, 1);
    if (project.recipe.earlyStopping) std::ignore = EarlyStopping(*project.recipe.earlyStopping, task.objectives);
    // A mistake in the graph is reported with its layer, and must be put right before the rest can be known.
    if (!lower(project.graph, {}, {.training = true}).diagnostics.empty()) return;
    for (const Variant& variant : project.variants) checkStrategy(task, variant.policies);
    checkGradients(task);
}

void checkTrainable(const Project& project) {
    checkWeights(project, lowerSound(project.graph, {}, {.training = true}).variables);
    checkRecipe(project);
    const auto declaresDtype = [](const Layer& layer) { return !layer.inputDtype.empty(); };
    for (const Variant& variant : project.variants) {
        if (std::ranges::none_of(project.graph.layers, declaresDtype)) break;
        within(text("under the variant '", variant.name, "'"),
               [&] { lower(project.graph, variant.policies).requireDeclaredDtypes(); });
    }
    // A project that names a task but no file says in its description which file it wants.
    const bool isDescribed = project.data.task != DataTask::Auto && !project.description.empty();
    if (project.data.empty())
        refuse("the model has no data. Give it some with --data, or on the Data page.",
               isDescribed ? " " + project.description : "");
}

}  // namespace mantissa
