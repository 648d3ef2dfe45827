// Masking, and the keras.ops functions with which a saved Functional model computes its masks.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/primitives/primitive.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Returns the input before any cast, which could round other values to the one that marks padding.
TensorId uncastInput(const LayerCall& call) {
    return call.rawInputs().front().tensor;
}

Tensors lowerMasking(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    const size_t rank = call.program.shape(x).size();
    if (rank < 2) refuse("expected [batch, steps, features] but got [batch].");
    const TensorId mask = notEqualMask(call.program, x, call.settings.real("mask_value"), rank - 1);
    call.setMask(mask);
    // Zero the padding before any cast that is still to come, as mask_value may not fit the compute format.
    return {call.program.type(x).isReal() ? call.cast(applyMask(call.program, mask, x))
                                          : applyMask(call.program, mask, call.input())};
}

Tensors lowerNotEqual(LayerCall& call) {
    const TensorId x = uncastInput(call);
    return {notEqualMask(call.program, x, call.settings.real("value"), call.program.shape(x).size())};
}

Tensors lowerAny(LayerCall& call) {
    const TensorId x = uncastInput(call);
    Shape shape = call.program.shape(x);
    if (call.axes("axis", shape) != std::vector{shape.size() - 1}) refuse("axis must be the last one, -1.");
    const TensorId mask = notEqualMask(call.program, x, 0, shape.size() - 1);
    shape.back() = 1;
    return {call.settings.flag("keepdims") ? call.program.view(mask, shape) : mask};
}

template <Combine::Kind Kind>
Tensors lowerLogical(LayerCall& call) {
    Tensors masks;
    for (const MaskedTensor& input : call.rawInputs()) masks.push_back(asMask(call.program, input.tensor));
    Shape broadcastShape = call.program.shape(masks[0]);
    const Shape other = call.program.shape(masks[1]);
    if (!std::ranges::equal(broadcastShape, other, [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; }))
        refuse("cannot join {} and {}. Along each axis sizes must be equal, or 1.", describeBatched(broadcastShape),
               describeBatched(other));
    std::ranges::transform(broadcastShape, other, broadcastShape.begin(),
                           [](int64_t a, int64_t b) { return std::max(a, b); });
    return {combineMasks(call.program, Kind, masks, broadcastShape)};
}

Tensors lowerExpandDims(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    Shape shape = call.program.shape(x);
    for (const size_t axis : sortedAxes(call.settings, "axis", shape.size() + call.settings.sizes("axis").size()))
        shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
    requireWithinLimits(shape);
    return {call.program.view(x, shape)};
}

template <bool Ones>
Tensors lowerOnesOrZerosLike(LayerCall& call) {
    return {call.program.filled(call.resultType(call.program.shape(uncastInput(call))), Ones)};
}

}  // namespace

TensorId timeStepMask(LayerCall& call, const std::string& port, size_t input) {
    const TensorId mask = call.mask(port, input);
    const size_t rank = call.program.shape(call.rawInputs()[input].tensor).size() - 1;
    if (mask == kNoTensor || call.program.shape(mask).size() == rank) return mask;
    if (call.program.shape(mask).size() > rank) return notEqualMask(call.program, mask, 0, rank);
    refuse("its mask is {}, but needs a flag for each step.", describeBatched(call.program.shape(mask)));
}

Field keepMaskField() {
    return {kKeepMask, Flag, true, "Whether a mask passes on to the layers after it."};
}

std::vector<LayerSpec> maskLayers() {
    using enum LayerTrait;
    const std::vector<Shape> one{{4, 3}}, two{{4, 3}, {4, 1}};
    const std::vector<Port> pair{{kMainPort, 2, 2}};
    const Field axis{"axis", Sizes, -1, "Where the new axis goes, or each of several."};
    return {
        {.className = "Masking",
         .summary = "Hides the steps that are padding from the layers after it.",
         .fields = {{"mask_value", Real, 0.0, "A step is padding if all its features have this value."}},
         .lower = lowerMasking,
         .exampleInputs = one,
         .traits = {PerTimeStep, MasksPaddingValue}},
        {.className = "NotEqual",
         .summary = "Makes a mask of the elements that differ from a value.",
         .fields = {{"value", Real, 0.0, "The value that is hidden."}},
         .lower = lowerNotEqual,
         .exampleInputs = one,
         .traits = {PerTimeStep, MasksPaddingValue, KerasOperationOnly}},
        {.className = "Any",
         .summary = "Makes a mask of the rows that hold anything but 0.",
         .fields = {{"axis", Sizes, -1}, {"keepdims", Flag, false, "Whether the last axis stays, with size 1."}},
         .lower = lowerAny,
         .exampleInputs = one,
         .traits = {PerTimeStep, KerasOperationOnly}},
        {.className = "LogicalAnd",
         .summary = "Keeps what both masks keep.",
         .lower = lowerLogical<Combine::Kind::Product>,
         .exampleInputs = two,
         .ports = pair,
         .traits = {KerasOperationOnly}},
        {.className = "LogicalOr",
         .summary = "Keeps what either mask keeps.",
         .lower = lowerLogical<Combine::Kind::Sum>,
         .exampleInputs = two,
         .ports = pair,
         .traits = {KerasOperationOnly}},
        {.className = "ExpandDims",
         .summary = "Adds an axis of size 1, along which a mask can stretch.",
         .fields = {axis},
         .lower = lowerExpandDims,
         .exampleInputs = one,
         .traits = {KerasOperationOnly, KerasAxisOperation}},
        {.className = "OnesLike",
         .summary = "A mask of its input's shape that hides nothing.",
         .lower = lowerOnesOrZerosLike<true>,
         .exampleInputs = one,
         .traits = {KerasOperationOnly}},
        {.className = "ZerosLike",
         .summary = "A mask of its input's shape that hides everything.",
         .lower = lowerOnesOrZerosLike<false>,
         .exampleInputs = one,
         .traits = {KerasOperationOnly}},
    };
}

}  // namespace mantissa
