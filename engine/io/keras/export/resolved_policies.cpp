#include "engine/io/keras/export/resolved_policies.h"

#include "engine/model/catalogue.h"

namespace mantissa {

void noteResolvedPolicies(const Graph& graph, const Policies& policies, const LoweredModel& model, const char* library,
                          ConversionNotes& notes) {
    for (const Layer& layer : graph.layers) {
        const auto resolved = model.policies.find(layer.name);
        const Policy asked = policies.of(layer.name);
        if (resolved == model.policies.end() || resolved->second == asked) continue;
        if (hasTrait(layer.className, LayerTrait::KerasOperationOnly)) continue;  // An operation has no policy.
        notes[asked.infers
                  ? fmt::format("{} has no equivalent of _infer, so the policy that it comes to here stands in for it.",
                                library)
                  : "A layer that ids pass through stays in float32, so that they are not rounded."]
            .push_back(layer.name);
    }
}

}  // namespace mantissa
