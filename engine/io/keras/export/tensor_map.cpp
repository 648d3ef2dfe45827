#include "engine/io/keras/export/tensor_map.h"

#include <utility>

#include "engine/io/keras/export/layer_config.h"
#include "engine/model/catalogue.h"

namespace mantissa {

ExportFlow::ExportFlow(const Graph& graph, const LoweredModel& model, FunctionalConfig& config)
    : graph_(graph), model_(model), config_(config) {
    for (const Node& node : graph.nodes) indices_.emplace(node.name, indices_.size());
}

size_t ExportFlow::maskRank(const Source& source) const {
    return signal(source).mask == kNoTensor ? 0 : model_.program.shape(signal(source).mask).size();
}

void ExportFlow::record(const Source& source, const Value& tensor, bool mayHaveMask) {
    const TensorType own = type(source);
    const Value shape = batchShapeOf(withoutBatch(signal(source).shape));
    const std::string dtype = !own.isReal() ? "int32" : nearestCommonPolicy({own.format, own.format}).compute.name();
    flows_[{source.node, source.output}] = {FunctionalConfig::outputOf(tensor, 0, shape, dtype), mayHaveMask};
    // Now, so that no mask is ever sought far back. One that nothing reads is left out of the model.
    mask(source);
}

Value ExportFlow::bare(const Source& source) {
    return mayHaveMask(source) ? config_.callOperation({"Multiply"}, {tensor(source), 1}) : tensor(source);
}

Value ExportFlow::reduced(Value flags, size_t from, size_t to) {
    for (; from > to; --from) flags = config_.callOperation({"Any", {{"axis", -1}, {"keepdims", false}}}, {flags});
    return flags;
}

Value ExportFlow::mask(const Source& source, size_t rank) {
    const TensorId id = signal(source).mask;
    if (id == kNoTensor) return {};
    if (!masks_.contains(id)) masks_.emplace(id, derivedMask(source));
    return reduced(masks_.at(id), maskRank(source), rank);
}

Value ExportFlow::concatenatedMask(const std::vector<Source>& parts, int64_t axis, size_t rank) {
    Value::List flags;
    for (const Source& part : parts) {
        flags.push_back(maskRank(part) == rank
                            ? mask(part)
                            : reduced(config_.callOperation({"OnesLike", {{"dtype", "bool"}}}, {tensor(part)}),
                                      signal(part).shape.size(), rank));
    }
    return config_.callOperation({"Concatenate", {{"axis", axis}}}, {Value(flags)});
}

Value ExportFlow::derivedMask(const Source& source) {
    const Node& node = nodeAt(source);
    const Configured layer = innermost(*graph_.findLayer(node.layer));
    const LayerSpec& spec = layerSpec(layer.className);
    const Settings settings(spec.fields, layer.config, false);
    const std::vector<Source>& inputs = node.ports.at(kMainPort);
    const size_t rank = maskRank(source), inputRank = signal(inputs[0]).shape.size();
    for (const char* port : {kMaskPort, "query_mask"}) {
        if (node.ports.contains(port) && !node.ports.at(port).empty())
            return reduced(tensor(node.ports.at(port)[0]), signal(node.ports.at(port)[0]).shape.size(), rank);
    }
    if (spec.className == "Masking" || (spec.className == "Embedding" && settings.flag("mask_zero"))) {
        const Value hidden = spec.className == "Masking" ? Value(settings.real("mask_value")) : Value(0);
        return reduced(config_.callOperation({"NotEqual"}, {tensor(inputs[0]), hidden}), inputRank, rank);
    }
    const auto counted = [&](int64_t axis) { return axis < 0 ? axis + static_cast<int64_t>(inputRank) : axis; };
    if (spec.className == "Transpose") {
        Value::List axes;
        for (const int64_t axis : settings.sizes("axes")) axes.emplace_back(counted(axis));
        axes.resize(rank);
        return config_.callOperation({"Transpose", {{"axes", axes}}}, {mask(inputs[0])});
    }
    if (spec.className == "Concatenate" && std::cmp_less(counted(settings.integer("axis")), rank))
        return concatenatedMask(inputs, counted(settings.integer("axis")), rank);
    if (spec.family != "Merging") return mask(inputs[0], rank);
    const char* const joining = settings.choice("hidden_by") == "any" ? "LogicalAnd" : "LogicalOr";
    Value joined;
    for (const Source& input : inputs) {
        if (maskRank(input) > 0)
            joined = joined.isNull() ? mask(input) : config_.callOperation({joining}, {joined, mask(input)});
    }
    return joined;
}

}  // namespace mantissa
