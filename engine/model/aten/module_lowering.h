#pragma once

#include "engine/model/aten/aten_call.h"
#include "engine/model/aten/module_casts.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/modules.h"

namespace mantissa {

/// Lowers the nodes of a graph that are PyTorch modules. Each function throws InputError.
class ModuleLowering {
public:
    ModuleLowering(const Graph& graph, const Policies& policies, const LoweringOptions& options, LoweredModel& model);

    /// Call this for each module before any is lowered, since one may read another's weights.
    void declareWeights(const Layer& layer, size_t firstNode);
    /// An input of a node, with the node that made it.
    using Input = std::pair<MaskedTensor, const Node*>;
    std::vector<MaskedTensor> lower(const Node& node, const std::vector<Input>& inputs);
    /// Returns a node's result as the model's caller gets it. A scalar is repeated for each row of the batch.
    TensorId asOutput(const Input& result);
    /// Gives float32 as its policy to each layer that autocast has left entirely in float32.
    void resolvePolicies();

private:
    struct Traced {
        AtenTensor tensor;
        bool isComputed;  // Whether it is more than a view of an input or a weight.
    };

    AtenTensor received(const Input& input, const Node* to);
    AtenTensor readWeight(const std::string& name, const Policy& policy);
    size_t indexOf(const std::string& variable) const;
    Shape shapeOfInput(const std::string& name) const;
    void checkRequirements(const ModuleCode& code) const;
    std::optional<Format> autocastFormat(const ModuleOperation& operation, const Policy& policy) const;
    AtenTensors lowerOperation(const ModuleOperation& operation, AtenScope& scope, RandomKey key,
                               const std::string& layer) const;

    const Policies& policies_;
    const LoweringOptions& options_;
    LoweredModel& model_;
    const AutocastRules* autocast_;  // Null for a framework in which each layer casts its inputs.
    std::optional<ModuleCasts> casts_;
    std::map<std::string, std::pair<size_t, ModuleWeight::Kind>> variables_;  // With their indices in the model.
    std::map<std::string, std::set<Format>> formatsUsed_;                     // By layer.
    std::map<std::tuple<TensorId, AxisList, Format>, std::pair<TensorId, TensorId>> attentionMasks_;
};

/// Returns the tensor with its axes in their own order, which copies it if they are stored in another.
TensorId denseTensorOf(Program& program, const MaskedTensor& value);

}  // namespace mantissa
