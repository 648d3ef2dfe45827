// Embedding and PositionEmbedding.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

Tensors lowerEmbedding(LayerCall& call) {
    Program& program = call.program;
    const TensorId ids = call.rawInputs().front().tensor;  // Never cast: bfloat16 cannot tell 256 from 257.
    const int64_t width = call.settings.integer("output_dim");
    Shape shape = program.shape(ids);
    shape.push_back(width);
    const TensorId table = call.variable({"embeddings", {call.settings.integer("input_dim"), width}}),
                   y = call.result(shape);
    program.emit(Gather{ids, table, y});
    if (call.settings.flag("mask_zero")) call.setMask(asMask(program, ids));
    return {y};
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
    return {
        {.className = "Embedding",
         .summary = "Looks up a learnt vector for each id.",
         .fields = Fields{required({"input_dim", Integer, 128, "The number of ids, which count from 0.", 1}),
                          required({"output_dim", Integer, 16, "The length of each vector.", 1}),
                          {"mask_zero", Flag, false, "Whether id 0 is padding, hidden from the layers after it."},
                          {"input_length", Ignored}} +
                   variableFields("embeddings", "random_uniform"),
         .lower = lowerEmbedding,
         .traits = {LooksUpIds, PerTimeStep, Ties}},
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
