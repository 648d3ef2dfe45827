// Embedding, ReversibleEmbedding and PositionEmbedding.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/lora.h"

namespace mantissa {
namespace {

using enum FieldKind;

TensorId embeddingTable(LayerCall& call) {
    return kernelWithLora(call,
                          {"embeddings", {call.settings.integer("input_dim"), call.settings.integer("output_dim")}});
}

TensorId lookUpVectors(LayerCall& call, TensorId table) {
    Program& program = call.program;
    const TensorId ids = call.rawInputs().front().tensor;  // Never cast: bfloat16 cannot tell 256 from 257.
    Shape shape = program.shape(ids);
    shape.push_back(program.shape(table)[1]);
    const TensorId y = call.result(shape);
    program.emit(Gather{ids, table, y});
    if (call.settings.flag("mask_zero")) call.setMask(asMask(program, ids));
    return y;
}

Tensors lowerEmbedding(LayerCall& call) {
    return {lookUpVectors(call, embeddingTable(call))};
}

/// Returns a logit for each id: the input times `kernel`, which is the table itself if the weights are tied.
TensorId embeddingLogits(LayerCall& call, Expr kernel, bool isTied) {
    const Settings& settings = call.settings;
    Expr x = call.expr(call.input());
    if (x.shape().size() < 2 || x.shape().back() != settings.integer("output_dim"))
        refuse("in reverse it needs {} features, but got {}.", settings.integer("output_dim"),
               describeBatched(x.shape()));
    if (settings.has("reverse_dtype")) {
        const TensorType type{{},
                              within("reverse_dtype", [&] { return Format::parse(settings.choice("reverse_dtype")); })};
        x = x.castLike(type);
        kernel = kernel.castLike(type);
    }
    const Expr logits = matmul(x, kernel, {.transposeB = isTied});
    if (!settings.has("logit_soft_cap")) return logits.id();
    const double cap = settings.real("logit_soft_cap");
    if (cap == 0) refuse("logit_soft_cap is 0, which nothing can be divided by.");
    return (apply({Function::Tanh}, call.asIntermediate(logits.id()) / cap) * cap).castLike(logits.resultType({})).id();
}

Tensors lowerReversibleEmbedding(LayerCall& call) {
    const Settings& settings = call.settings;
    const bool isTied = settings.flag("tie_weights");
    if (!isTied && settings.has(kLoraRank)) refuse("lora_rank needs tie_weights, as it does in Keras.");
    const TensorId table = embeddingTable(call);
    const TensorId kernel =
        isTied ? table
               : call.variable({.name = "reverse_embeddings",
                                .shape = {settings.integer("output_dim"), settings.integer("input_dim")},
                                .initializer = settings.value("embeddings_initializer")});
    return {settings.flag("reverse") ? embeddingLogits(call, call.expr(kernel), isTied) : lookUpVectors(call, table)};
}

Tensors lowerPositionEmbedding(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.sequenceInput();
    const Shape shape = program.shape(x);
    const int64_t longest = call.settings.integer("sequence_length");
    if (shape[1] > longest)
        refuse("its input has {} steps, but its sequence_length is {}. Raise that, or shorten the input.", shape[1],
               longest);
    TensorId table = call.variable({"embeddings", {longest, shape[2]}});
    if (shape[1] < longest) table = program.slice(table, 0, 0, shape[1]);
    Combine sum{Combine::Kind::Sum, {program.view(table, {1, shape[1], shape[2]})}, call.result(shape)};
    if (call.settings.flag("add")) sum.terms.push_back(x);
    program.emit(sum);
    return {sum.y};
}

}  // namespace

std::vector<LayerSpec> embeddingLayers() {
    using enum LayerTrait;
    const Fields table = Fields{required({"input_dim", Integer, 128, "The number of ids, which count from 0.", 1}),
                                required({"output_dim", Integer, 16, "The length of each vector.", 1}),
                                {"mask_zero", Flag, false, "Whether id 0 is padding, hidden from the layers after it."},
                                {"input_length", Ignored}} +
                         variableFields("embeddings", "random_uniform") + loraFields();
    return {
        {.className = "Embedding",
         .summary = "Looks up a learnt vector for each id.",
         .fields = table,
         .lower = lowerEmbedding,
         .traits = {LooksUpIds, PerTimeStep, Ties}},
        {.className = "ReversibleEmbedding",
         .summary = "An Embedding that can also be called in reverse, to turn vectors into a logit for each id.",
         .fields = table + Fields{{"reverse", Flag, false, "Whether it turns vectors into logits."},
                                  {"tie_weights", Flag, true, "Whether both directions use the same weights."},
                                  {"reverse_dtype", Text, nullptr, "The format of the logits, such as float32."},
                                  {"logit_soft_cap", Real, nullptr, "Limits the logits to this size, through a tanh."}},
         .lower = lowerReversibleEmbedding,
         .traits = {LooksUpIds, PerTimeStep, KerasMayDropMask}},
        {.className = "PositionEmbedding",
         .summary = "Adds a learnt vector for each place in a sequence.",
         .fields = Fields{required({"sequence_length", Integer, 128, "The most steps that it can take.", 1}),
                          {"add", Flag, true, "Whether the input is added to the vectors. Else they stand alone."},
                          {"seq_axis", Unsupported, 1}} +
                   variableFields("embeddings", "random_uniform"),
         .lower = lowerPositionEmbedding,
         .exampleInputs = {{4, 3}},
         .traits = {KeepsMask, KerasMayDropMask}},
    };
}

}  // namespace mantissa
