#include "engine/io/keras/export/tensor_map.h"

#include <utility>

#include "engine/io/keras/config_json.h"
#include "engine/io/keras/export/layer_config.h"
#include "engine/model/catalogue.h"

namespace mantissa {

TensorMap::TensorMap(const Graph& graph, const LoweredModel& model, FunctionalConfig& config)
    : graph_(graph), model_(model), config_(config) {
    for (const Node& node : graph.nodes) indices_.emplace(node.name, indices_.size());
}

size_t TensorMap::maskRank(const Source& source) const {
    return signal(source).mask == kNoTensor ? 0 : model_.program.shape(signal(source).mask).size();
}

void TensorMap::record(const Source& source, const Value& tensor, bool mayHaveMask) {
    const TensorType own = type(source);
    const Value shape = batchShapeOf(withoutBatch(signal(source).shape));
    const std::string dtype = !own.isReal() ? "int32" : nearestCommonPolicy({own.format, own.format}).compute.name();
    tensors_[{source.node, source.output}] = {
        isKerasArray(tensor) ? tensor : FunctionalConfig::outputOf(tensor, 0, shape, dtype), mayHaveMask};
    // Deriving the mask now keeps the recursion in mask() shallow. A mask that nothing reads is left out of the model.
    mask(source);
}

Value TensorMap::withoutMask(const Source& source) {
    return mayHaveMask(source) ? config_.callOperation({"Multiply"}, {tensor(source), 1}) : tensor(source);
}

Value TensorMap::reduceMask(Value flags, size_t from, size_t to) {
    for (; from > to; --from) flags = config_.callOperation({"Any", {{"axis", -1}, {"keepdims", false}}}, {flags});
    return flags;
}

Value TensorMap::mask(const Source& source, size_t rank) {
    const TensorId id = signal(source).mask;
    if (id == kNoTensor) return {};
    if (!masks_.contains(id)) masks_.emplace(id, deriveMask(source));
    return reduceMask(masks_.at(id), maskRank(source), rank);
}

Value TensorMap::concatenatedMask(const std::vector<Source>& parts, int64_t axis, size_t rank) {
    Value::List flags;
    for (const Source& part : parts) {
        flags.push_back(maskRank(part) == rank
                            ? mask(part)
                            : reduceMask(config_.callOperation({"OnesLike", {{"dtype", "bool"}}}, {tensor(part)}),
                                         signal(part).shape.size(), rank));
    }
    return config_.callOperation({"Concatenate", {{"axis", axis}}}, {Value(flags)});
}

Value TensorMap::deriveMask(const Source& source) {
    const Node& node = nodeAt(source);
    const ClassConfig layer = innermost(*graph_.findLayer(node.layer));
    const LayerSpec& spec = layerSpec(layer.className);
    const Settings settings(spec.fields, layer.config, false);
    const std::vector<Source>& inputs = node.ports.at(kMainPort);
    const size_t rank = maskRank(source), inputRank = signal(inputs[0]).shape.size();
    for (const char* port : {kMaskPort, "query_mask"}) {
        if (node.ports.contains(port) && !node.ports.at(port).empty())
            return reduceMask(tensor(node.ports.at(port)[0]), signal(node.ports.at(port)[0]).shape.size(), rank);
    }
    if (spec.hasField("mask_value") || (spec.hasField("mask_zero") && settings.flag("mask_zero"))) {
        const Value padding = spec.hasField("mask_value") ? Value(settings.real("mask_value")) : Value(0);
        return reduceMask(config_.callOperation({"NotEqual"}, {tensor(inputs[0]), padding}), inputRank, rank);
    }
    const auto positiveAxis = [&](int64_t axis) { return axis < 0 ? axis + static_cast<int64_t>(inputRank) : axis; };
    if (spec.className == "Transpose") {
        Value::List axes;
        for (const int64_t axis : settings.sizes("axes")) axes.emplace_back(positiveAxis(axis));
        axes.resize(rank);
        return config_.callOperation({"Transpose", {{"axes", axes}}}, {mask(inputs[0])});
    }
    if (spec.className == "Concatenate" && std::cmp_less(positiveAxis(settings.integer("axis")), rank))
        return concatenatedMask(inputs, positiveAxis(settings.integer("axis")), rank);
    if (!spec.has(LayerTrait::Merges)) return mask(inputs[0], rank);
    const char* const logicalOp = settings.choice("hidden_by") == "any" ? "LogicalAnd" : "LogicalOr";
    Value combined;
    for (const Source& input : inputs) {
        if (maskRank(input) > 0)
            combined = combined.isNull() ? mask(input) : config_.callOperation({logicalOp}, {combined, mask(input)});
    }
    return combined;
}

}  // namespace mantissa
