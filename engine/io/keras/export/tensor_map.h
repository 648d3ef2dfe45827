#pragma once

#include "engine/io/keras/export/functional_config.h"
#include "engine/model/lowering.h"

namespace mantissa {

/// The tensors of a model that is being exported, and their masks. Releases of Keras differ in where a mask ends, so
/// none is left to travel by itself: each is worked out with operations, and handed to the layer that reads it.
class ExportFlow {
public:
    ExportFlow(const Graph& graph, const LoweredModel& model, FunctionalConfig& config);

    const Node& nodeAt(const Source& source) const { return graph_.nodes[indices_.at(source.node)]; }
    const Signal& signal(const Source& source) const { return model_.results[indices_.at(source.node)][source.output]; }
    size_t outputCount(const Node& node) const { return model_.results[indices_.at(node.name)].size(); }
    TensorType type(const Source& source) const { return model_.program.type(signal(source).tensor); }
    /// 0 if it has no mask.
    size_t maskRank(const Source& source) const;

    /// `mayHaveMask` is whether any release of Keras hangs one on it.
    void record(const Source& source, const Value& tensor, bool mayHaveMask);
    const Value& tensor(const Source& source) const { return flows_.at({source.node, source.output}).first; }
    bool mayHaveMask(const Source& source) const { return flows_.at({source.node, source.output}).second; }
    /// The same values, with no mask that Keras could find.
    Value bare(const Source& source);

    /// Mantissa's mask, with at most `rank` axes. Null if it has none.
    Value mask(const Source& source, size_t rank = kMaxRank);

private:
    Value derivedMask(const Source& source);
    Value concatenatedMask(const std::vector<Source>& parts, int64_t axis, size_t rank);
    Value reduced(Value flags, size_t from, size_t to);

    const Graph& graph_;
    const LoweredModel& model_;
    FunctionalConfig& config_;
    std::map<std::string, size_t> indices_;
    std::map<std::pair<std::string, size_t>, std::pair<Value, bool>> flows_;
    std::map<TensorId, Value> masks_;
};

}  // namespace mantissa
