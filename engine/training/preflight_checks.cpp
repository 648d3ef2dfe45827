#include "engine/training/preflight_checks.h"

#include <algorithm>

#include "engine/plan/require_trainable.h"
#include "engine/training/early_stopping.h"

namespace mantissa {

void checkTrainingConfig(const Project& project) {
    const Task task = makeTask(project.graph, project.training);
    std::ignore = LearningRate(project.training, 1);
    if (project.training.earlyStopping) std::ignore = EarlyStopping(*project.training.earlyStopping, task.objectives);
    // A mistake in the graph is reported with its layer, and must be put right before the rest can be known.
    if (!lower(project.graph, {}, {.training = true}).diagnostics.empty()) return;
    for (const Variant& variant : project.variants) checkStrategy(task, variant.policies);
    requireTrainable(task);
}

void checkTrainable(const Project& project) {
    checkWeights(project, lowerChecked(project.graph, {}, {.training = true}).variables);
    checkTrainingConfig(project);
    const auto declaresDtype = [](const Layer& layer) { return !layer.inputDtype.empty(); };
    for (const Variant& variant : project.variants) {
        if (std::ranges::none_of(project.graph.layers, declaresDtype)) break;
        within(fmt::format("under the variant '{}'", variant.name),
               [&] { lower(project.graph, variant.policies).requireDeclaredDtypes(); });
    }
    // A project that names a task but no file says in its description which file it wants.
    const bool isDescribed = project.data.task != DataTask::Auto && !project.description.empty();
    if (project.data.empty())
        refuse(Remedy::ChooseData, "the model has no data to train on.{}",
               isDescribed ? " " + project.description : "");
}

}  // namespace mantissa
