// Flatten, Reshape, RepeatVector, Transpose, Permute and Identity.

#include <algorithm>
#include <numeric>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

Tensors lowerFlatten(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    const Shape shape = call.program.shape(x);
    return {call.program.view(x, {shape[0], elementCount(withoutBatch(shape))})};
}

Tensors lowerReshape(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    const Shape shape = call.program.shape(x), wanted = call.settings.sizes("target_shape");
    const int64_t size = elementCount(withoutBatch(shape));
    Shape target = wanted;
    const auto open = std::ranges::find(target, -1);
    if (open != target.end()) *open = 1;
    requireWithinLimits(target);
    if (open != target.end()) *open = size / std::max<int64_t>(elementCount(target), 1);
    if (elementCount(target) != size) {
        refuse("cannot turn {}, which has {} values a sample, into {}.", describeBatched(shape), size,
               describe(wanted));
    }
    return {call.program.view(x, withBatch(shape[0], target))};
}

Tensors lowerRepeatVector(LayerCall& call) {
    const TensorId x = call.input();
    const Shape shape = call.program.shape(x);
    if (shape.size() != 2) refuse("expected [batch, features] but got {}.", describeBatched(shape));
    return {call.program.sum({call.program.view(x, {shape[0], 1, shape[1]})},
                             call.resultType({shape[0], call.settings.integer("n"), shape[1]}))};
}

Tensors lowerTranspose(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.inputKeepingIntegers(), mask = call.rawInputs().front().mask;
    const int64_t rank = std::ssize(program.shape(x));
    std::vector<size_t> order, axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    for (const int64_t axis : call.settings.sizes("axes")) order.push_back(axis < 0 ? axis + rank : axis);
    if (!std::ranges::is_permutation(order, axes))
        refuse("axes is {}, but must name each axis of {} once, counting the batch as 0.",
               call.settings.value("axes").describe(), describeBatched(program.shape(x)));
    const TensorId y = program.transpose(x, order);
    if (mask == kNoTensor) return {y};
    order.resize(program.shape(mask).size());
    if (std::ranges::max(order) < order.size()) call.setMask(program.transpose(mask, order));
    return {y};
}

Tensors lowerPermute(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    std::vector<size_t> order{0}, axes(call.program.shape(x).size());
    std::iota(axes.begin(), axes.end(), 0);
    for (const int64_t axis : call.settings.sizes("dims")) order.push_back(axis);
    if (!std::ranges::is_permutation(order, axes))
        refuse("dims is {}, but must name each axis of {} after the batch once, counting from 1.",
               call.settings.value("dims").describe(), describeBatched(call.program.shape(x)));
    return {call.program.transpose(x, order)};
}

Tensors lowerIdentity(LayerCall& call) {
    call.setMask(call.mask());
    return {call.inputKeepingIntegers()};
}

}  // namespace

std::vector<LayerSpec> reshapingLayers() {
    using enum LayerTrait;
    const Field target{"target_shape", FieldKind::Sizes, Value::List{-1, 2},
                       "A sample's new shape. One size may be -1.", -1};
    return {
        {.className = "Flatten",
         .summary = "Lays each sample out in one row.",
         .fields = {dataFormatField()},
         .lower = lowerFlatten,
         .exampleInputs = {{2, 3, 2}},
         .traits = {PassesValuesThrough}},
        {.className = "Reshape",
         .summary = "Gives each sample another shape.",
         .fields = {required(target)},
         .lower = lowerReshape,
         .traits = {PassesValuesThrough, PreviewPassThrough}},
        {.className = "RepeatVector",
         .summary = "Makes a sequence that has its input at every step.",
         .fields = {required({"n", FieldKind::Integer, 4, "The number of steps.", 1})},
         .lower = lowerRepeatVector,
         .traits = {RepeatsOverTime}},
        {.className = "Transpose",
         .summary = "Puts the axes in another order.",
         .fields = {required({"axes", FieldKind::Sizes, Value::List{0, 2, 1},
                              "The old axis for each new one. 1, 0, 2 makes a sequence time-major, and back."}),
                    keepMaskField()},
         .lower = lowerTranspose,
         .exampleInputs = {{3, 4}},
         .traits = {KerasOperationOnly, KerasAxisOperation}},
        {.className = "Permute",
         .summary = "Puts a sample's axes in another order.",
         .fields = {required(
             {"dims", FieldKind::Sizes, Value::List{2, 1}, "The old axis for each new one, counting from 1.", 1})},
         .lower = lowerPermute,
         .exampleInputs = {{3, 4}}},
        {.className = "Identity",
         .summary = "Passes its input on, in its own policy's format.",
         .fields = {keepMaskField()},
         .lower = lowerIdentity,
         .ports = maskablePorts(),
         .traits = {PassesValuesThrough, ActivationOnly, PerTimeStep, KeepsMask, PreviewPassThrough, KerasTakesNoMask}},
    };
}

}  // namespace mantissa
