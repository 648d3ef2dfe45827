#include "engine/io/keras/export/call_arguments.h"

#include "engine/io/keras/call_signatures.h"

namespace mantissa {
namespace {

/// Returns the mask for Keras's Softmax, which needs it expanded to the rank of the input, or null.
Value softmaxMask(const ExportedCall& call, const std::vector<Source>& wired, const Source& input, TensorMap& tensors,
                  FunctionalConfig& config) {
    const size_t rank = tensors.signal(input).shape.size(), maskRank = tensors.maskRank(input);
    const int64_t axis = call.settings.integer("axis");
    const bool masksAxis =
        call.flag("use_mask") && maskRank > static_cast<size_t>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
    const bool isWired = !wired.empty() && tensors.signal(wired[0]).tensor != tensors.signal(input).mask;
    if (!isWired && !masksAxis) return {};
    Value mask = isWired ? tensors.tensor(wired[0]) : tensors.mask(input);
    for (size_t axes = isWired ? tensors.signal(wired[0]).shape.size() : maskRank; axes < rank; ++axes)
        mask = config.callOperation({"ExpandDims", {{"axis", isWired ? 1 : -1}}}, {mask});
    return mask;
}

/// Returns the call's inputs as positional arguments, and their masks as keywords.
CallArguments inputsAndMasks(const ExportedCall& call, TensorMap& tensors, FunctionalConfig& config) {
    const LayerSpec& spec = call.spec;
    const bool isMultiHead = spec.has(LayerTrait::ProjectedAttention), merges = spec.has(LayerTrait::Merges);
    std::vector<Source> inputs = call.inputs;
    // Keras needs the value even in self-attention.
    if (isMultiHead && inputs.size() == 1) inputs.push_back(inputs[0]);
    std::vector<const char*> maskPorts;  // By input.
    if (spec.hasPort("query_mask")) {
        maskPorts = std::vector{"query_mask", "value_mask", "key_mask"};
    } else if (spec.hasPort(kMaskPort) && !spec.has(LayerTrait::KerasTakesNoMask)) {
        maskPorts.push_back(kMaskPort);
    }
    Value::List values;
    Config keywords;
    for (size_t i = 0; i < inputs.size(); ++i) {
        const bool hasMaskPort = i < maskPorts.size() && spec.hasPort(maskPorts[i]);
        const Value mask = hasMaskPort ? maskArgument(call, maskPorts[i], inputs[i], tensors, config) : Value();
        if (!mask.isNull()) keywords[maskPorts[i]] = mask;
        // Where Keras would pick up an attached mask that Mantissa does not use, the input is stripped of it.
        const bool findsMask =
            (i < maskPorts.size() && call.wired(kStatePort).empty()) || (merges && spec.hasField("use_mask"));
        const bool wantsMask = !mask.isNull() || (call.readsAttachedMasks && tensors.maskRank(inputs[i]) > 0);
        values.push_back(findsMask && !wantsMask ? tensors.withoutMask(inputs[i]) : tensors.tensor(inputs[i]));
    }
    if (isMultiHead && inputs.size() == 2 && !call.wired("key_mask").empty())
        keywords["key_mask"] = tensors.tensor(call.wired("key_mask")[0]);
    if (takesMaskList(spec) && (keywords.contains("query_mask") || keywords.contains("value_mask")))
        keywords = {{kMaskPort, Value::List{keywords["query_mask"], keywords["value_mask"]}}};
    if (call.is("TimeDistributed") && inputs.size() > 1)
        refuse("Keras 3 applies no layer of several inputs to each step.");
    const bool takesList = merges || takesMaskList(spec);
    return {takesList ? Value::List{Value(values)} : values, keywords};
}

}  // namespace

Value maskArgument(const ExportedCall& call, const char* port, const Source& input, TensorMap& tensors,
                   FunctionalConfig& config) {
    const std::vector<Source> wired = call.wired(port);
    if (call.is("Softmax")) return softmaxMask(call, wired, input, tensors, config);
    if (!wired.empty()) return tensors.tensor(wired[0]);
    const ClassConfig inner = innermost(call.layer);
    if (!call.wired(kStatePort).empty() && inner.config.contains(kMaskWithStates) &&
        inner.config.at(kMaskWithStates) == Value(false))
        return {};
    if (!call.is("TimeDistributed")) return tensors.mask(input, tensors.signal(input).shape.size() - 1);
    return tensors.maskRank(input) == 2 && isRecurrent(inner.className) ? Value() : tensors.mask(input);
}

CallArguments callArguments(const ExportedCall& call, TensorMap& tensors, FunctionalConfig& config) {
    CallArguments arguments = inputsAndMasks(call, tensors, config);
    Config& keywords = arguments.keywords;
    for (const char* port : {"attention_mask", kCountWeightsPort}) {
        for (const Source& source : call.wired(port)) keywords[port] = tensors.tensor(source);
    }
    Value::List states;
    for (const Source& state : call.wired(kStatePort)) states.push_back(tensors.tensor(state));
    if (!states.empty()) keywords[kStatePort] = states;
    for (const char* flag : kCallFlags) {
        if (call.flag(flag)) keywords[flag] = true;
    }
    return arguments;
}

}  // namespace mantissa
