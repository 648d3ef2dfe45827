// Layers that merge several inputs into one.

#include <algorithm>

#include "engine/model/layers/families.h"

namespace mantissa {
namespace {

std::string describeAll(const Program& program, const Tensors& tensors) {
    std::vector<std::string> shapes;
    shapes.reserve(tensors.size());
    for (const TensorId tensor : tensors) shapes.push_back(describeBatched(program.shape(tensor)));
    return joined(shapes, " and ");
}

/// Sets the output's mask. A step is masked where every input masks it, as in Keras 3, or where any does, as in Keras
/// 2.
void passMasksOn(LayerCall& call, const Shape& whole) {
    const bool anyHides = call.settings.choice("hidden_by") == "any";
    Tensors masks;
    for (const Signal& input : call.given()) {
        if (anyHides && input.mask == kNoTensor) continue;
        if (input.mask == kNoTensor || call.program.shape(input.tensor).size() != whole.size()) return;
        masks.push_back(input.mask);
    }
    if (masks.empty()) return;
    const size_t rank = call.program.shape(masks.front()).size();
    if (std::ranges::any_of(masks, [&](TensorId mask) { return call.program.shape(mask).size() != rank; })) return;
    call.setMask(joinMasks(call.program, anyHides ? Combine::Kind::Product : Combine::Kind::Sum, masks,
                           {whole.begin(), whole.begin() + static_cast<int64_t>(rank)}));
}

/// Sets Concatenate's mask. If the masks have the concatenated axis, they are concatenated too, and an input without a
/// mask counts as unmasked.
void joinMasksAlong(LayerCall& call, size_t axis, const Shape& whole) {
    Program& program = call.program;
    size_t rank = 0;
    for (const Signal& part : call.given())
        rank = std::max(rank, part.mask == kNoTensor ? 0 : program.shape(part.mask).size());
    if (axis >= rank) return passMasksOn(call, whole);
    const auto leading = [&](Shape shape) {
        shape.resize(rank);
        return shape;
    };
    Concat joining{axis, {}, program.add({leading(whole)})};
    for (const Signal& part : call.given()) {
        const Shape shape = leading(program.shape(part.tensor));
        const bool has = part.mask != kNoTensor && program.shape(part.mask) == shape;
        joining.parts.push_back(has ? program.cast(part.mask, kFloat32) : program.filled({shape}, true));
    }
    program.emit(joining);
    call.setMask(asMask(program, joining.y));
}

/// Views the inputs at one rank, and returns them with their broadcast shape. As in Keras (not NumPy), missing axes are
/// inserted just after the batch.
std::pair<Tensors, Shape> aligned(Program& program, const Tensors& inputs) {
    size_t rank = 0;
    for (const TensorId input : inputs) rank = std::max(rank, program.shape(input).size());
    Shape whole(rank, 1);
    Tensors terms;
    for (const TensorId input : inputs) {
        Shape shape = program.shape(input);
        shape.insert(shape.begin() + 1, rank - shape.size(), 1);
        for (size_t axis = 0; axis < rank; ++axis) {
            if (shape[axis] != whole[axis] && shape[axis] != 1 && whole[axis] != 1) {
                refuse("cannot merge {}. Along each axis sizes must be equal, or 1.", describeAll(program, inputs));
            }
            whole[axis] = std::max(whole[axis], shape[axis]);
        }
        terms.push_back(program.view(input, shape));
    }
    return {terms, whole};
}

Tensors combine(LayerCall& call, Combine::Kind kind, const Tensors& inputs, std::vector<double> weights = {}) {
    const auto [terms, whole] = aligned(call.program, inputs);
    const TensorId y = call.result(whole);
    call.program.emit(Combine{kind, terms, y, std::move(weights)});
    passMasksOn(call, whole);
    return {y};
}

Tensors lowerAdd(LayerCall& call) {
    return combine(call, Combine::Kind::Sum, call.inputs());
}

/// An input's masked step counts as the factor 1. A step that every input masks gives 0.
Tensors lowerMultiply(LayerCall& call) {
    if (!call.settings.flag("use_mask")) return combine(call, Combine::Kind::Product, call.inputs());
    Tensors factors;
    for (const Signal& input : call.given())
        factors.push_back(whereSet(call.program, input.mask, call.cast(input.tensor), 1));
    const TensorId product = combine(call, Combine::Kind::Product, factors).front();
    return {whereSet(call.program, call.outputMask(), product)};
}

Tensors lowerSubtract(LayerCall& call) {
    return combine(call, Combine::Kind::Sum, call.inputs(), {1, -1});
}

Tensors lowerAverage(LayerCall& call) {
    const Tensors inputs = call.inputs();
    return combine(call, Combine::Kind::Sum, inputs,
                   std::vector(inputs.size(), 1 / static_cast<double>(inputs.size())));
}

/// Maximum or Minimum, as a max pool over the stacked inputs, so that the first input wins a tie and NaN propagates. An
/// input's masked step is ignored; where every input masks a step, the result is the first input.
template <bool Largest>
Tensors lowerExtreme(LayerCall& call) {
    Program& program = call.program;
    const auto facing = [&](TensorId x) { return Largest ? x : program.map({Function::Affine, -1}, x); };
    const bool heedsMasks = call.settings.flag("use_mask");
    Tensors inputs;
    for (const Signal& input : call.given()) {
        const TensorId x = facing(call.cast(input.tensor));
        inputs.push_back(heedsMasks ? whereSet(program, input.mask, x, -call.compute().largest()) : x);
    }
    const auto [terms, whole] = aligned(program, inputs);
    requireWithinLimits(whole);
    const int64_t count = std::ssize(terms);
    const Shape row{whole[0], 1, 1, elementCount(withoutBatch(whole))};
    Concat stack{2, {}, call.result({row[0], 1, count, row[3]})};
    for (const TensorId term : terms) {
        const TensorId full = program.shape(term) == whole ? term : program.sum({term}, call.resultType(whole));
        stack.parts.push_back(program.view(full, row));
    }
    program.emit(stack);
    const TensorId best = call.result(row);
    program.emit(Pool{PoolKind::Max, {{1}, {count}}, stack.y, best, program.add(TensorType::integers(row))});
    const TensorId y = program.view(facing(best), whole);
    passMasksOn(call, whole);
    const TensorId mask = call.outputMask();
    if (!heedsMasks || mask == kNoTensor) return {y};
    const TensorId hidden = maskWhereDiffers(program, mask, 1, program.shape(mask).size());
    const TensorId first = program.sum({call.cast(call.given().front().tensor)}, call.resultType(whole));
    return {program.sum({whereSet(program, mask, y), whereSet(program, hidden, first)}, call.resultType(whole))};
}

/// An operand of Dot as [batch, its free axes flattened, the contracted axis]. Appends the free axes to `result`.
TensorId dotOperand(LayerCall& call, TensorId x, int64_t asked, Shape& result) {
    Program& program = call.program;
    const Shape shape = program.shape(x);
    const int64_t axis = asked < 0 ? asked + std::ssize(shape) : asked;
    if (axis < 1 || axis >= std::ssize(shape))
        refuse("axes names axis {}, but must name one of {} other than the batch.", asked, describeBatched(shape));
    if (call.settings.flag("normalize")) x = unitLength(call, x, {static_cast<size_t>(axis)});
    std::vector<size_t> order{0};
    for (int64_t other = 1; other < std::ssize(shape); ++other) {
        if (other == axis) continue;
        order.push_back(other);
        result.push_back(shape[other]);
    }
    order.push_back(axis);
    if (!std::ranges::is_sorted(order)) x = program.transpose(x, order);
    return program.view(x, {shape[0], elementCount(shape) / shape[0] / shape[axis], shape[axis]});
}

Tensors lowerDot(LayerCall& call) {
    Program& program = call.program;
    const Tensors inputs = call.inputs();
    const auto axes = call.settings.pair("axes");
    Shape result{program.shape(inputs[0])[0]};
    const TensorId first = dotOperand(call, inputs[0], axes[0], result);
    const TensorId second = dotOperand(call, inputs[1], axes[1], result);
    const Shape a = program.shape(first), b = program.shape(second);
    if (a[0] != b[0] || a[2] != b[2])
        refuse("cannot multiply {}. The axes that are summed over must be of one size.", describeAll(program, inputs));
    if (result.size() == 1) result.push_back(1);
    requireWithinLimits({a[0], a[1], b[1], a[2]});
    const TensorId y =
        program.product({program.view(first, {a[0], a[1], 1, a[2]}), program.view(second, {b[0], 1, b[1], b[2]})},
                        call.resultType({a[0], a[1], b[1], 1}));
    return {program.view(y, result)};
}

Tensors lowerConcatenate(LayerCall& call) {
    Program& program = call.program;
    const Tensors parts = call.inputs();
    Shape whole = program.shape(parts.front());
    const size_t axis = call.axis("axis", whole);
    whole[axis] = 0;
    for (const TensorId part : parts) {
        Shape shape = program.shape(part);
        if (shape.size() == whole.size()) shape[axis] = whole[axis] += shape[axis];
        if (shape != whole)
            refuse("cannot join {}. They may differ only along axis {}.", describeAll(program, parts), axis);
    }
    const TensorId y = call.result(whole);
    program.emit(Concat{axis, parts, y});
    joinMasksAlong(call, axis, whole);
    return {y};
}

}  // namespace

std::vector<LayerSpec> mergingLayers() {
    using enum LayerTrait;
    const std::vector<Port> many{{kMainPort, 1, kMaxNodes}};
    const std::vector<Shape> stretching{{3, 4}, {1, 4}, {4}};
    const Fields masking{keepMaskField(), choiceField("hidden_by", "all",
                                                      "Which of the inputs must mask a step for the output to mask it.",
                                                      {"all", "any"})};
    const Fields heeding =
        masking + Fields{{"use_mask", FieldKind::Flag, true, "Whether an input's masked steps are left out."}};
    return {
        {.className = "Add",
         .summary = "Adds its inputs.",
         .fields = masking,
         .lower = lowerAdd,
         .exampleInputs = stretching,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Subtract",
         .summary = "Takes the second input from the first.",
         .fields = masking,
         .lower = lowerSubtract,
         .exampleInputs = {{3, 4}, {3, 1}},
         .ports = {{kMainPort, 2, 2}},
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Average",
         .summary = "Averages its inputs.",
         .fields = masking,
         .lower = lowerAverage,
         .exampleInputs = stretching,
         .ports = many,
         .traits = {Merges, PerTimeStep}},
        {.className = "Multiply",
         .summary = "Multiplies its inputs.",
         .fields = heeding,
         .lower = lowerMultiply,
         .exampleInputs = stretching,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Maximum",
         .summary = "Keeps the largest of its inputs, element by element.",
         .fields = heeding,
         .lower = lowerExtreme<true>,
         .exampleInputs = stretching,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Minimum",
         .summary = "Keeps the smallest of its inputs, element by element.",
         .fields = heeding,
         .lower = lowerExtreme<false>,
         .exampleInputs = stretching,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Dot",
         .summary = "Sums the products of two inputs along one axis of each.",
         .fields = {required({"axes", FieldKind::Pair, -1, "The axis of both inputs, or one for each."}),
                    {"normalize", FieldKind::Flag, false,
                     "Whether both get a length of 1 first, which gives their cosine."}},
         .lower = lowerDot,
         .exampleInputs = {{3, 4}, {2, 4}},
         .ports = {{kMainPort, 2, 2}},
         .traits = {Merges}},
        {.className = "Concatenate",
         .summary = "Joins its inputs along one axis.",
         .fields = Fields{{"axis", FieldKind::Integer, -1, "The axis that grows."}} + masking,
         .lower = lowerConcatenate,
         .exampleInputs = {{3, 2}, {3, 4}},
         .ports = many,
         .traits = {Merges, PerTimeStep, KerasMayDropMask}},
    };
}

}  // namespace mantissa
