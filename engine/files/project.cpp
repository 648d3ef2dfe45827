#include "engine/files/project.h"

namespace mantissa {

const Variant& Project::variant(const std::string& name) const {
    std::vector<std::string> names;
    for (const Variant& candidate : variants) {
        if (names.emplace_back(candidate.name) == name) return candidate;
    }
    refuse("there is no variant '", name, "'. The project has: ", joined(names), ".");
}

void checkTrainable(const Project& project) {
    lower(project.graph, {}, {.training = true}).requireSound();
    makeTask(project.graph, project.recipe);
    if (project.data.path.empty())
        refuse("the model has no data. Choose some on the Model page, or give it with --data.");
}

}  // namespace mantissa
