// The merging layers: Add, Subtract, Average, Multiply, Maximum, Minimum, Dot and Concatenate.

#include <algorithm>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

std::string describeShapes(const Program& program, const Tensors& tensors) {
    std::vector<std::string> shapes;
    shapes.reserve(tensors.size());
    for (const TensorId tensor : tensors) shapes.push_back(describeBatched(program.shape(tensor)));
    return joined(shapes, " and ");
}

/// Sets the output's mask. By the setting "hidden_by", a step is masked where every input masks it (Keras 3), or where
/// any does (Keras 2).
void mergeMasks(LayerCall& call, const Shape& outputShape) {
    const bool anyHides = call.settings.choice("hidden_by") == "any";
    Tensors masks;
    for (const MaskedTensor& input : call.rawInputs()) {
        if (anyHides && input.mask == kNoTensor) continue;
        if (input.mask == kNoTensor || call.program.shape(input.tensor).size() != outputShape.size()) return;
        masks.push_back(input.mask);
    }
    if (masks.empty()) return;
    const size_t rank = call.program.shape(masks.front()).size();
    if (std::ranges::any_of(masks, [&](TensorId mask) { return call.program.shape(mask).size() != rank; })) return;
    call.setMask(combineMasks(call.program, anyHides ? Combine::Kind::Product : Combine::Kind::Sum, masks,
                              {outputShape.begin(), outputShape.begin() + static_cast<int64_t>(rank)}));
}

/// Sets Concatenate's mask. If the masks have the concatenated axis, they are concatenated too, and an input without a
/// mask counts as unmasked.
void concatenateMasks(LayerCall& call, size_t axis, const Shape& outputShape) {
    Program& program = call.program;
    size_t rank = 0;
    for (const MaskedTensor& part : call.rawInputs())
        rank = std::max(rank, part.mask == kNoTensor ? 0 : program.shape(part.mask).size());
    if (axis >= rank) return mergeMasks(call, outputShape);
    const auto leading = [&](Shape shape) {
        shape.resize(rank);
        return shape;
    };
    Concat concat{axis, {}, program.add({leading(outputShape)})};
    for (const MaskedTensor& part : call.rawInputs()) {
        const Shape shape = leading(program.shape(part.tensor));
        const bool has = part.mask != kNoTensor && program.shape(part.mask) == shape;
        concat.parts.push_back(has ? program.cast(part.mask, kFloat32) : program.filled({shape}, true));
    }
    program.emit(concat);
    call.setMask(asMask(program, concat.y));
}

/// Views the inputs at one rank, and returns them with their broadcast shape. As in Keras (not NumPy), missing axes are
/// inserted just after the batch.
std::pair<Tensors, Shape> broadcastInputs(Program& program, const Tensors& inputs) {
    size_t rank = 0;
    for (const TensorId input : inputs) rank = std::max(rank, program.shape(input).size());
    Shape outputShape(rank, 1);
    Tensors terms;
    for (const TensorId input : inputs) {
        Shape shape = program.shape(input);
        shape.insert(shape.begin() + 1, rank - shape.size(), 1);
        for (size_t axis = 0; axis < rank; ++axis) {
            if (shape[axis] != outputShape[axis] && shape[axis] != 1 && outputShape[axis] != 1) {
                refuse("cannot merge {}. Along each axis sizes must be equal, or 1.", describeShapes(program, inputs));
            }
            outputShape[axis] = std::max(outputShape[axis], shape[axis]);
        }
        terms.push_back(program.view(input, shape));
    }
    return {terms, outputShape};
}

Tensors combine(LayerCall& call, Combine::Kind kind, const Tensors& inputs, std::vector<double> weights = {}) {
    const auto [terms, outputShape] = broadcastInputs(call.program, inputs);
    const TensorId y = call.result(outputShape);
    call.program.emit(Combine{kind, terms, y, std::move(weights)});
    mergeMasks(call, outputShape);
    return {y};
}

Tensors lowerAdd(LayerCall& call) {
    return combine(call, Combine::Kind::Sum, call.inputs());
}

/// Lowers Multiply. An input's masked step counts as the factor 1. A step that every input masks gives 0.
Tensors lowerMultiply(LayerCall& call) {
    if (!call.settings.flag("use_mask")) return combine(call, Combine::Kind::Product, call.inputs());
    Tensors factors;
    for (const MaskedTensor& input : call.rawInputs())
        factors.push_back(applyMask(call.program, input.mask, call.cast(input.tensor), 1));
    const TensorId product = combine(call, Combine::Kind::Product, factors).front();
    return {applyMask(call.program, call.outputMask(), product)};
}

Tensors lowerSubtract(LayerCall& call) {
    return combine(call, Combine::Kind::Sum, call.inputs(), {1, -1});
}

Tensors lowerAverage(LayerCall& call) {
    const Tensors inputs = call.inputs();
    return combine(call, Combine::Kind::Sum, inputs,
                   std::vector(inputs.size(), 1 / static_cast<double>(inputs.size())));
}

/// Lowers Maximum or Minimum. An input's masked step is ignored; where every input masks a step, the result is the
/// first input.
template <PointwiseFunction Function>
Tensors lowerMaximumOrMinimum(LayerCall& call) {
    Program& program = call.program;
    const bool usesMasks = call.settings.flag("use_mask");
    const double loser = (Function == PointwiseFunction::Maximum ? -1 : 1) * call.computeFormat().largest();
    Tensors inputs;
    for (const MaskedTensor& input : call.rawInputs())
        inputs.push_back(applyMask(program, usesMasks ? input.mask : kNoTensor, call.cast(input.tensor), loser));
    const auto [terms, outputShape] = broadcastInputs(program, inputs);
    TensorId y = terms.front();
    for (const TensorId term : std::span(terms).subspan(1)) y = apply(Function, call.expr(y), call.expr(term)).id();
    mergeMasks(call, outputShape);
    const TensorId mask = call.outputMask();
    if (!usesMasks || mask == kNoTensor) return {y};
    const TensorId hidden = notEqualMask(program, mask, 1, program.shape(mask).size());
    const TensorId first = program.sum({call.cast(call.rawInputs().front().tensor)}, call.resultType(outputShape));
    return {
        program.sum({applyMask(program, mask, y), applyMask(program, hidden, first)}, call.resultType(outputShape))};
}

/// Returns an operand of Dot as [batch, its free axes flattened, the contracted axis]. The free axes are appended
/// to `result`.
TensorId dotOperand(LayerCall& call, TensorId x, int64_t givenAxis, Shape& result) {
    Program& program = call.program;
    const Shape shape = program.shape(x);
    const int64_t axis = givenAxis < 0 ? givenAxis + std::ssize(shape) : givenAxis;
    if (axis < 1 || axis >= std::ssize(shape))
        refuse("axes names axis {}, but must name one of {} other than the batch.", givenAxis, describeBatched(shape));
    if (call.settings.flag("normalize"))
        x = call.formulas().l2Normalize(call.expr(x), {static_cast<size_t>(axis)}, 1e-7).id();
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
        refuse("cannot multiply {}. The axes that are summed over must be of one size.",
               describeShapes(program, inputs));
    if (result.size() == 1) result.push_back(1);
    return {batchedProduct(call, call.expr(first), call.expr(second), true).view(result).id()};
}

Tensors lowerConcatenate(LayerCall& call) {
    Program& program = call.program;
    const Tensors parts = call.inputs();
    Shape outputShape = program.shape(parts.front());
    const size_t axis = call.axis("axis", outputShape);
    outputShape[axis] = 0;
    for (const TensorId part : parts) {
        Shape shape = program.shape(part);
        if (shape.size() == outputShape.size()) shape[axis] = outputShape[axis] += shape[axis];
        if (shape != outputShape)
            refuse("cannot join {}. They may differ only along axis {}.", describeShapes(program, parts), axis);
    }
    const TensorId y = call.result(outputShape);
    program.emit(Concat{axis, parts, y});
    concatenateMasks(call, axis, outputShape);
    return {y};
}

}  // namespace

Expr batchedProduct(LayerCall& call, const Expr& a, const Expr& b, bool transposeB) {
    if (!call.sumsDotProductsInDouble()) return matmul(a, b, {.transposeB = transposeB});
    const Shape left = a.shape(), right = b.shape();
    const int64_t rows = left[1], columns = right[transposeB ? 1 : 2];
    requireWithinLimits({left[0], rows, left[2], columns});
    const Shape spread = transposeB ? Shape{left[0], rows, 1, left[2]} : Shape{left[0], rows, left[2], 1},
                summed = transposeB ? Shape{left[0], rows, columns, 1} : Shape{left[0], rows, 1, columns};
    const TensorId y = call.program.product({a.view(spread).id(), b.view({right[0], 1, right[1], right[2]}).id()},
                                            a.resultType(summed));
    return call.expr(y).view({left[0], rows, columns});
}

std::vector<LayerSpec> mergingLayers() {
    using enum LayerTrait;
    const std::vector<Port> many{{kMainPort, 1, kMaxNodes}};
    const std::vector<Shape> broadcasting{{3, 4}, {1, 4}, {4}};
    const Fields masking{keepMaskField(), choiceField("hidden_by", "all",
                                                      "Which of the inputs must mask a step for the output to mask it.",
                                                      {"all", "any"})};
    const Fields maskingAndUseMask =
        masking + Fields{{"use_mask", FieldKind::Flag, true, "Whether an input's masked steps are left out."}};
    return {
        {.className = "Add",
         .summary = "Adds its inputs.",
         .fields = masking,
         .lower = lowerAdd,
         .exampleInputs = broadcasting,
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
         .exampleInputs = broadcasting,
         .ports = many,
         .traits = {Merges, PerTimeStep}},
        {.className = "Multiply",
         .summary = "Multiplies its inputs.",
         .fields = maskingAndUseMask,
         .lower = lowerMultiply,
         .exampleInputs = broadcasting,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Maximum",
         .summary = "Keeps the largest of its inputs, element by element.",
         .fields = maskingAndUseMask,
         .lower = lowerMaximumOrMinimum<PointwiseFunction::Maximum>,
         .exampleInputs = broadcasting,
         .ports = many,
         .traits = {Merges, PerTimeStep, HasKerasBinaryOperation}},
        {.className = "Minimum",
         .summary = "Keeps the smallest of its inputs, element by element.",
         .fields = maskingAndUseMask,
         .lower = lowerMaximumOrMinimum<PointwiseFunction::Minimum>,
         .exampleInputs = broadcasting,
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
