#include "engine/io/keras/export/exported_call.h"

#include <algorithm>

namespace mantissa {

ExportedCall::ExportedCall(const Node& graphNode, const Graph& graph, const Policies& policies,
                           const LoweredModel& model, const TensorMap& tensors)
    : node(graphNode),
      layer(*graph.findLayer(node.layer)),
      spec(layerSpec(layer.className)),
      settings(spec.fields, layer.config, false),
      inputs(wired(kMainPort)),
      readsAttachedMasks(spec.has(LayerTrait::Merges) && flag("use_mask") &&
                         std::ranges::any_of(inputs, [&](const Source& input) { return tensors.maskRank(input) > 0; })),
      isOperation(spec.has(LayerTrait::KerasOperationOnly)) {
    // A merging layer under the policy _infer follows its inputs' format, which in Keras only an operation can do. That
    // makes no difference if all is float32.
    if (!spec.has(LayerTrait::HasKerasBinaryOperation) || inputs.size() != 2 || !policies.of(layer.name).infers) return;
    isOperation = (policies.global != Policy{} || model.policies.at(layer.name) != Policy{}) && !readsAttachedMasks &&
                  tensors.signal(inputs[0]).shape.size() == tensors.signal(inputs[1]).shape.size();
}

}  // namespace mantissa
