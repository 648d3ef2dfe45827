#include "engine/files/project.h"

#include <set>

namespace mantissa {

const Variant& Project::variant(const std::string& name) const {
    std::vector<std::string> names;
    for (const Variant& candidate : variants) {
        if (names.emplace_back(candidate.name) == name) return candidate;
    }
    refuse("there is no variant '", name, "'. The project has: ", joined(names), ".");
}

std::optional<std::string> checkWeights(const Project& project) {
    if (project.weightsPath.empty()) return std::nullopt;
    const std::string file = project.weightsPath.string();
    std::set<std::string> unused;
    for (const auto& entry : *project.weights) unused.insert(entry.first);
    std::vector<std::string> drawn;
    const std::vector<Variable> variables = lower(project.graph, {}).variables;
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

void checkTrainable(const Project& project) {
    lowerSound(project.graph, {}, {.training = true});
    checkWeights(project);
    makeTask(project.graph, project.recipe);
    if (project.data.path.empty())
        refuse("the model has no data. Give it some with --data, or under Data in the window.");
}

}  // namespace mantissa
