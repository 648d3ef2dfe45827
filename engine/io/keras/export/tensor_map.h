#pragma once

#include "engine/io/keras/export/functional_config.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// Maps each output in Mantissa's graph to the KerasTensor that stands for it in the exported model, and to its mask.
///
/// Releases of Keras differ in where a mask ends, so the export does not rely on Keras to propagate masks. It computes
/// each one with keras.ops, and passes it to the layer that reads it.
class TensorMap {
public:
    TensorMap(const Graph& graph, const LoweredModel& model, FunctionalConfig& config);

    const Node& nodeAt(const Source& source) const { return graph_.nodes[indices_.at(source.node)]; }
    const MaskedTensor& signal(const Source& source) const {
        return model_.results[indices_.at(source.node)][source.output];
    }
    size_t outputCount(const Node& node) const { return model_.results[indices_.at(node.name)].size(); }
    TensorType type(const Source& source) const { return model_.program.type(signal(source).tensor); }
    /// Returns 0 if the source has no mask.
    size_t maskRank(const Source& source) const;

    /// Records the KerasTensor for a source. `mayHaveMask` is whether any release of Keras attaches a mask to it.
    void record(const Source& source, const Value& tensor, bool mayHaveMask);
    const Value& tensor(const Source& source) const { return tensors_.at({source.node, source.output}).first; }
    bool mayHaveMask(const Source& source) const { return tensors_.at({source.node, source.output}).second; }
    /// Returns the same values with no mask attached, by multiplying by 1 if there may be one.
    Value withoutMask(const Source& source);

    /// Returns the source's mask as Mantissa has it, reduced to at most `rank` axes, or null if it has none.
    Value mask(const Source& source, size_t rank = kMaxRank);

private:
    /// Adds the operations that compute the source's mask from its node's inputs.
    Value deriveMask(const Source& source);
    Value concatenatedMask(const std::vector<Source>& parts, int64_t axis, size_t rank);
    /// Reduces a mask from `from` axes to `to`, with any() over the last axis.
    Value reduceMask(Value flags, size_t from, size_t to);

    const Graph& graph_;
    const LoweredModel& model_;
    FunctionalConfig& config_;
    std::map<std::string, size_t> indices_;                                     // Node indices by name.
    std::map<std::pair<std::string, size_t>, std::pair<Value, bool>> tensors_;  // With mayHaveMask.
    std::map<TensorId, Value> masks_;
};

}  // namespace mantissa
