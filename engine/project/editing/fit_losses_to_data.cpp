#include "engine/project/editing/fit_losses_to_data.h"

#include <algorithm>

#include "engine/data/data_compatibility.h"
#include "engine/model/modules.h"
#include "engine/project/proposed_losses.h"

namespace mantissa {

void fitProposedLosses(Project& project) {
    std::vector<OutputLoss>& losses = project.training.losses;
    const auto note = std::ranges::find(project.notes, describeProposal(losses));
    if (note == project.notes.end() || project.data.empty() || losses.size() != project.graph.outputs.size()) return;
    const LoweredModel model = lower(project.graph, {});
    std::vector<OutputLoss> fitting;
    for (size_t i = 0; i < losses.size(); ++i) {
        const std::vector<ClassConfig> candidates = candidateLosses(project.graph, model, project.graph.outputs[i]);
        const auto suited = std::ranges::find_if(candidates, [&](const ClassConfig& loss) {
            Project candidate = project;
            candidate.training.losses = {{losses[i].output, loss}};
            return checkDataCompatibility(candidate).problem.empty();
        });
        if (suited == candidates.end()) continue;
        losses[i].loss = *suited;
        fitting.push_back(losses[i]);
    }
    // A PyTorch model often returns more than is trained on, such as its hidden states.
    if (!fitting.empty() && hasModules(project.graph)) losses = fitting;
    const bool fits = fitting.size() == losses.size();
    *note = describeProposal(losses);
    if (fits || project.training.totalSteps(1) > 0) return;
    losses.clear();
    project.notes.erase(note);
}

}  // namespace mantissa
