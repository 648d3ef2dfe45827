// The primitives that choose elements by their positions.

#include "engine/ops/indexing.h"

#include "engine/model/layer_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

Exprs slicedBox(const PrimitiveCall& call) {
    Expr x = call.x[0];
    const Shape given = x.shape(), starts = call.settings.sizes("start_indices"), sizes = call.settings.sizes("shape");
    if (starts.size() != given.size() || sizes.size() != given.size())
        refuse("start_indices and shape must each have a number for every axis of {}.", describe(given));
    for (size_t axis = 0; axis < given.size(); ++axis) {
        const int64_t length = sizes[axis] == -1 ? given[axis] - starts[axis] : sizes[axis];
        if (starts[axis] < 0 || length < 1 || starts[axis] + length > given[axis])
            refuse("the part {} from {} does not lie inside {}.", describe(sizes), describe(starts), describe(given));
        x = slice(x, axis, starts[axis], length);
    }
    return {x};
}

template <Expr (*Take)(const Expr&, const Expr&, size_t)>
Exprs taken(const PrimitiveCall& call) {
    const auto [x, axis] = call.alongAxisOrFlat();
    return {Take(x, call.x[1], axis)};
}

/// The classes are compared in float32, which is quicker than in integers.
constexpr double kMaxOneHotClasses = 1 << 24;

Exprs oneHot(const PrimitiveCall& call) {
    Shape shape = call.x[0].shape(), classes(shape.size() + 1, 1);
    const size_t axis = normalizedAxis(call.settings.integer("axis"), classes.size(), "axis");
    shape.insert(shape.begin() + static_cast<int64_t>(axis), 1);
    classes[axis] = call.settings.integer("num_classes");
    const Expr numbers = arange(call.layer.program, classes[axis]).widened().view(classes);
    const Expr chosen = call.x[0].castLike(TensorType::integers({})).widened().view(shape);
    return {call.asDtype(apply(PointwiseFunction::Equal, chosen, numbers))};
}

template <bool IsLower>
Exprs triangle(const PrimitiveCall& call) {
    const Shape shape = call.x[0].shape();
    if (shape.size() < 2) refuse("expected two axes or more, but got {}.", describe(shape));
    const int64_t height = shape.end()[-2];
    const Expr columns = arange(call.layer.program, shape.back()).widened();
    const Expr diagonal = arange(call.layer.program, height).widened().view({height, 1}) + call.settings.real("k");
    const Expr isKept = apply(PointwiseFunction::LessEqual, IsLower ? columns : diagonal, IsLower ? diagonal : columns);
    return {where(isKept, call.x[0], 0)};
}

Exprs scattered(const PrimitiveCall& call) {
    return {scatterAdd(call.x[0], call.x[1], call.x[2], call.axis())};
}

}  // namespace

const std::vector<Primitive>& indexingPrimitives() {
    using enum FieldKind;
    const Field axis{"axis", Integer, nullptr, "The axis that the indices count along. None flattens the input."};
    const Field diagonal{"k", Integer, 0, "The last diagonal that stays, counted upwards from the main one."};
    const Config twoSteps{{"axis", 1},
                          {"indices", Value::List{Value(Value::List{Value::List{3, 0, 1}, Value::List{3, 2, -1}})}}};
    static const std::vector<Primitive> all{
        {.className = "Slice",
         .summary = "Takes a box out of its input.",
         .compute = slicedBox,
         .fields = {required({"start_indices", Sizes, Value::List{0, 1, 0}, "Its corner, with the batch.", 0}),
                    required({"shape", Sizes, Value::List{-1, 2, -1}, "Its sizes. -1 takes the rest.", -1})}},
        {.className = "Take",
         .summary = "Takes the slices of x that the indices name.",
         .compute = taken<take>,
         .operands = {"x", "indices"},
         .fields = {axis},
         .suggestedSettings = {{"axis", 1}, {"indices", Value::List{2, 0, -2}}}},
        {.className = "TakeAlongAxis",
         .summary = "Takes one element of x for each index, from that index's own line.",
         .compute = taken<takeAlongAxis>,
         .operands = {"x", "indices"},
         .fields = {axis},
         .suggestedSettings = twoSteps},
        {.className = "ScatterAdd",
         .summary = "Adds each update to the element of x that its index names, as torch.scatter_add does.",
         .compute = scattered,
         .operands = {"x", "indices", "updates"},
         .fields = {{"axis", Integer, -1, "The axis that the indices count along."}},
         .suggestedSettings = twoSteps,
         .exampleInputs = {{4, 3}, {2, 3}},
         .traits = {LayerTrait::KerasLacks}},
        {.className = "OneHot",
         .summary = "Turns each number into a vector that is 1 at that place, and else 0.",
         .compute = oneHot,
         .operands = {"indices"},
         .fields = {required({"num_classes", Integer, 4, "The length of a vector.", 1, kMaxOneHotClasses}),
                    {"axis", Integer, -1, "Where the new axis goes."},
                    dtypeField(kComputeDtype),
                    {"sparse", Unsupported, false}}},
        {.className = "Tril",
         .summary = "Keeps the lower triangle of the last two axes, and zeroes the rest.",
         .compute = triangle<true>,
         .fields = {diagonal}},
        {.className = "Triu",
         .summary = "Keeps the upper triangle of the last two axes, and zeroes the rest.",
         .compute = triangle<false>,
         .fields = {diagonal}},
    };
    return all;
}

}  // namespace mantissa
