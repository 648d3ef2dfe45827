#include "engine/io/keras/export/mask_plan.h"

#include <algorithm>
#include <ranges>

#include "engine/io/keras/export/layer_config.h"

namespace mantissa {

MaskPlan::MaskPlan(const Project& project, const std::vector<ExportedCall>& calls, const TensorMap& tensors) {
    const Graph& graph = project.graph;
    for (const Node& node : graph.nodes) {
        if (!hasTrait(graph.findLayer(node.layer)->className, LayerTrait::ProjectedAttention)) continue;
        for (const Source& input : node.ports.at(kMainPort)) attentionInputs_.insert({input.node, input.output});
    }
    const auto needMask = [&](const Source& source) {
        if (tensors.maskRank(source) > 0) needsMask_.insert({source.node, source.output});
    };
    for (const Output& output : graph.outputs) {
        if (std::ranges::count(project.training.losses, output.name, &OutputLoss::output) > 0) needMask(output.source);
    }
    // The need spreads backwards through each layer at which Keras passes a mask on by itself.
    for (const ExportedCall& call : calls | std::views::reverse) {
        const bool passesOn = needsMask_.contains({call.node.name, 0}) && !kerasMayDropMask(call) &&
                              !call.spec.hasPort("query_mask") && call.wired(kMaskPort).empty();
        if (passesOn || call.readsAttachedMasks) std::ranges::for_each(call.inputs, needMask);
        // Keras's MultiHeadAttention ignores a query_mask argument.
        if (call.spec.has(LayerTrait::ProjectedAttention)) needMask(call.inputs[0]);
    }
}

bool MaskPlan::mustReattach(const ExportedCall& call, size_t output) const {
    const bool setsWiredMask = call.is("Identity") && !call.wired(kMaskPort).empty();
    return needsMask_.contains({call.node.name, output}) && (kerasMayDropMask(call) || setsWiredMask);
}

bool MaskPlan::kerasMayDropMask(const ExportedCall& call) const {
    const bool readsStrippedInput =
        !call.spec.has(LayerTrait::ProjectedAttention) && std::ranges::any_of(call.inputs, [&](const Source& input) {
            return attentionInputs_.contains({input.node, input.output});
        });
    const bool mergesAsKeras2 = call.spec.hasField("hidden_by") && call.settings.choice("hidden_by") == "any";
    const bool ignoresMask = call.spec.hasField("use_mask") && !call.flag("use_mask");
    ClassConfig layer{call.layer.className, call.layer.config};
    return readsStrippedInput || mergesAsKeras2 || call.takesStates() || call.isOperation ||
           call.spec.has(LayerTrait::KerasMayDropMask) || ignoresMask || !takeUnnamedActivation(layer).empty();
}

}  // namespace mantissa
