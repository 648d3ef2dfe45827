// MultiHeadAttention: projections around scaled dot-product attention.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Emits a linear projection whose kernel has the axes `from` and then `to`. The result is [rows, the product of `to`].
TensorId denseProjection(LayerCall& call, const std::string& name, TensorId x, const Shape& from, const Shape& to) {
    Shape kernelShape = from;
    kernelShape.insert(kernelShape.end(), to.begin(), to.end());
    requireWithinLimits(kernelShape);
    const int64_t features = elementCount(from);
    const std::string sublayerPath = "/" + name + "_dense";
    const TensorId kernel = call.variable({.name = name + "_kernel",
                                           .shape = kernelShape,
                                           .settingPrefix = "kernel",
                                           .sublayerPath = sublayerPath,
                                           .fanShape = {features, elementCount(to)}});
    const TensorId bias =
        call.settings.flag("use_bias")
            ? call.variable(
                  {.name = name + "_bias", .shape = to, .settingPrefix = "bias", .sublayerPath = sublayerPath})
            : kNoTensor;
    return linearProjection(call, call.program.view(x, {call.program.type(x).size() / features, features}), kernel,
                            bias);
}

/// The query, key or value input. `steps` is the product of all axes between the batch and the features.
struct AttentionInput {
    TensorId tensor, mask;
    int64_t rows, steps, features;
};

AttentionInput attentionInput(LayerCall& call, size_t input, TensorId cast, const char* maskPort) {
    Program& program = call.program;
    const Shape shape = program.shape(cast);
    if (shape.size() < 3) refuse("expected [batch, steps, features] but got {}.", describeBatched(shape));
    const int64_t steps = elementCount(shape, 1, shape.size() - 1);
    const TensorId mask = timeStepMask(call, maskPort, input);
    return {cast, mask == kNoTensor ? mask : program.view(mask, {shape[0], steps}), shape[0], steps, shape.back()};
}

/// Projects an input to [batch, steps, heads, depth].
TensorId projectToHeads(LayerCall& call, const char* name, const AttentionInput& source, int64_t depth) {
    TensorId x = source.tensor;
    if (source.mask != kNoTensor) {
        // Zero the non-finite values at masked steps, since an attention weight of 0 does not hide NaN. Finite values
        // stay, because a query whose keys are all masked averages them.
        x = call.program.addLike(x);
        call.program.emit(Select{0, source.mask, source.tensor, x, true});
    }
    const int64_t heads = call.settings.integer("num_heads");
    return call.program.view(denseProjection(call, name, x, {source.features}, {heads, depth}),
                             {source.rows, source.steps, heads, depth});
}

/// Returns the "attention_mask" input as [rows or 1, heads or 1, queries, keys], or kNoTensor.
TensorId explicitAttentionMask(LayerCall& call, const Shape& scores) {
    if (call.rawInputs("attention_mask").empty()) return kNoTensor;
    Program& program = call.program;
    const TensorId mask = asMask(program, call.rawInputs("attention_mask").front().tensor);
    Shape shape = program.shape(mask);
    if (shape == Shape{scores[2], scores[3]}) shape.insert(shape.begin(), 1);  // One for all samples.
    if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
    if (!std::ranges::equal(shape, scores, [](int64_t own, int64_t wanted) { return own == wanted || own == 1; }))
        refuse("its attention_mask is {}, but must be [batch, {}, {}].", describeBatched(program.shape(mask)),
               scores[2], scores[3]);
    return combineMasks(program, Combine::Kind::Sum, {program.view(mask, shape)},
                        {shape[0], shape[1], scores[2], scores[3]});
}

Tensors lowerAttention(LayerCall& call) {
    Program& program = call.program;
    const Settings& settings = call.settings;
    Tensors inputs;
    for (const std::vector<MaskedTensor> given = call.rawInputs(); const MaskedTensor& each : given) {
        const size_t first = std::ranges::find(given, each.tensor, &MaskedTensor::tensor) - given.begin();
        inputs.push_back(first < inputs.size() ? inputs[first] : call.cast(each.tensor));
    }
    const size_t valueIndex = std::min<size_t>(1, inputs.size() - 1), keyIndex = inputs.size() - 1;
    const AttentionInput query = attentionInput(call, 0, inputs[0], "query_mask"),
                         value = attentionInput(call, valueIndex, inputs[valueIndex], "value_mask"),
                         key = attentionInput(call, keyIndex, inputs[keyIndex], "key_mask");
    if (key.steps != value.steps)
        refuse("its values have {} steps, but its keys have {}. They must be equal.", value.steps, key.steps);
    if (key.rows != query.rows || value.rows != query.rows)
        refuse("its inputs must all have the batch for their first axis.");
    Shape shape = program.shape(query.tensor);
    if (settings.has("attention_axes")) {
        const std::vector<size_t> axes = call.axes("attention_axes", shape);
        if (axes.size() != shape.size() - 2 || axes.back() == shape.size() - 1)
            refuse("attention_axes must name every axis between the batch and the features.");
    }
    const int64_t heads = settings.integer("num_heads"), depth = settings.integer("key_dim"),
                  valueDepth = settings.has("value_dim") ? settings.integer("value_dim") : depth;
    const Shape scores{query.rows, heads, query.steps, key.steps};

    Attention attention{projectToHeads(call, "query", query, depth),
                        projectToHeads(call, "key", key, depth),
                        projectToHeads(call, "value", value, valueDepth),
                        query.mask,
                        key.mask == kNoTensor ? value.mask : key.mask,
                        explicitAttentionMask(call, scores),
                        settings.flag("use_causal_mask")};
    if (key.mask != kNoTensor && value.mask != kNoTensor)
        attention.keyMask =
            combineMasks(program, Combine::Kind::Product, {key.mask, value.mask}, {key.rows, key.steps});
    const bool returnsScores = settings.flag("return_attention_scores");
    attention.uniformIfFullyMasked =
        settings.real("dropout") == 0 && !returnsScores;  // Keras's two code paths differ in this.
    attention.dropout = call.dropoutRate("dropout");
    if (attention.dropout > 0)
        std::tie(attention.key, attention.scalars) = std::pair(call.seededKey(), program.scalars());
    const Sdpa op{attention, call.result({query.rows, query.steps, heads, valueDepth}),
                  returnsScores ? call.result(scores) : kNoTensor};
    program.emit(op);

    const Shape features = settings.has("output_shape") ? settings.sizes("output_shape") : Shape{query.features};
    const TensorId y = denseProjection(call, "output", op.y, {heads, valueDepth}, features);
    call.trace(program.view(y, {query.rows, query.steps, elementCount(features)}));
    call.setMask(timeStepMask(call, "query_mask"));
    shape.pop_back();
    shape.insert(shape.end(), features.begin(), features.end());
    requireWithinLimits(shape);
    return returnsScores ? Tensors{program.view(y, shape), op.weights} : Tensors{program.view(y, shape)};
}

}  // namespace

std::vector<LayerSpec> multiHeadAttentionLayers() {
    using enum LayerTrait;
    return {
        {.className = "MultiHeadAttention",
         .summary = "Lets each step of its first input gather from the steps of its second, or from its own.",
         .fields =
             Fields{required({"num_heads", Integer, 2, "How many heads attend side by side.", 1}),
                    required({"key_dim", Integer, 8, "The size of each head's queries and keys.", 1}),
                    {"value_dim", Integer, nullptr, "The size of each head's values; by default key_dim.", 1},
                    {"use_causal_mask", Flag, false, "Whether each step sees only itself and those before it."},
                    {"dropout", Real, 0.0, "The share of the attention weights that is dropped in training.", 0, 1},
                    {"use_bias", Flag, true, "Whether each projection adds a learnt offset."},
                    {"output_shape", Sizes, nullptr, "The features of the output; by default the query's.", 1},
                    {"return_attention_scores", Flag, false, "Whether the weights are a second output."},
                    seedField(),
                    {"attention_axes", Sizes},
                    {"flash_attention", Ignored},
                    {"use_gate", Unsupported, false},
                    {"sliding_window", Unsupported}} +
             variableFields("kernel", "glorot_uniform") + variableFields("bias", "zeros"),
         .lower = lowerAttention,
         .exampleInputs = {{3, 4}, {5, 3}},
         .ports = {{kMainPort, 1, 3},
                   {"attention_mask", 0, 1},
                   {"query_mask", 0, 1},
                   {"value_mask", 0, 1},
                   {"key_mask", 0, 1}},
         .traits = {ProjectedAttention}},
    };
}

}  // namespace mantissa
