// The arithmetic and indexing classes that cast their input as a layer does. The rest are in model/primitives.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/primitives/primitive.h"
#include "engine/model/slice_notation.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Returns the setting `key` as a constant that broadcasts to `shape`. Axes align from the last, as in NumPy.
TensorId constantFor(LayerCall& call, const char* key, const Shape& shape) {
    auto [constantShape, values] = call.settings.numberArray(key);
    const std::string given = describe(constantShape);
    if (constantShape.size() < shape.size())
        constantShape.insert(constantShape.begin(), shape.size() - constantShape.size(), 1);
    if (constantShape[0] != 1 ||
        !std::ranges::equal(constantShape, shape, [](int64_t a, int64_t b) { return a == b || a == 1; }))
        refuse("{} has the shape {}, which does not stretch to {}.", key, given, describeBatched(shape));
    return call.program.constant({constantShape, call.intermediateFormat()}, std::move(values));
}

Tensors lowerAffine(LayerCall& call) {
    Program& program = call.program;
    const Settings& settings = call.settings;
    const TensorId x = call.input();
    if (settings.value("scale").isNumber() && settings.value("offset").isNumber())
        return {program.map({Function::Affine, settings.real("scale"), settings.real("offset")}, x)};
    const Shape shape = program.shape(x);
    const TensorId scaled = program.product({x, constantFor(call, "scale", shape)}, call.intermediateType(shape));
    return {program.sum({scaled, constantFor(call, "offset", shape)}, call.resultType(shape))};
}

Tensors lowerClip(LayerCall& call) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double low = call.settings.has("x_min") ? call.settings.real("x_min") : -kInfinity,
                 high = call.settings.has("x_max") ? call.settings.real("x_max") : kInfinity;
    if (low > high) refuse("x_min is {:g}, which is above x_max.", low);
    const TensorId x = call.arithmeticInput();
    const auto keepsIntegers = [&](const char* key) {
        return !call.settings.has(key) || holdsIntegers(call.settings.value(key));
    };
    if (call.program.type(x).isReal() || !keepsIntegers("x_min") || !keepsIntegers("x_max"))
        return {call.program.map({Function::Clip, 0, low, high}, call.cast(x))};
    const Expr raised = apply(PointwiseFunction::Maximum, call.expr(x), std::max<double>(low, -INT32_MAX));
    return {apply(PointwiseFunction::Minimum, raised, std::min<double>(high, INT32_MAX)).id()};
}

Tensors lowerAbsolute(LayerCall& call) {
    const Expr x = call.expr(call.arithmeticInput());
    return {x.isReal() ? call.program.map({Function::ClippedRelu, -1}, x.id()) : apply(PointwiseFunction::Abs, x).id()};
}

template <bool Averages>
Tensors lowerReduction(LayerCall& call) {
    const TensorId x = Averages ? call.input() : call.arithmeticInput();
    const Shape shape = call.program.shape(x);
    const std::vector<size_t> axes = sortedAxes(call.settings, "axis", shape.size());
    Shape kept = shape;
    for (const size_t axis : axes) kept[axis] = 1;
    const double reciprocalCount = static_cast<double>(elementCount(kept)) / static_cast<double>(elementCount(shape));
    const TensorId y = call.program.sum({x}, call.expr(x).resultType(kept), {Averages ? reciprocalCount : 1});
    return {call.settings.flag("keepdims") ? y : call.program.view(y, withoutAxes(shape, axes))};
}

Tensors lowerSqueeze(LayerCall& call) {
    const TensorId x = call.inputKeepingIntegers();
    const Shape shape = call.program.shape(x),
                rest = withoutAxes(shape, sortedAxes(call.settings, "axis", shape.size()));
    if (elementCount(rest) != elementCount(shape))
        refuse("axis must name axes of size 1, but the input is {}.", describeBatched(shape));
    return {call.program.view(x, rest)};
}

/// Applies Python's start:stop:step along one axis.
TensorId sliceAxis(Program& program, TensorId x, size_t axis, const Subscript& range) {
    const int64_t size = program.shape(x)[axis];
    const bool backwards = range.step < 0;
    const int64_t step = std::abs(range.step);
    if (step == 0) refuse("key has a step of 0.");
    const auto clampIndex = [&](const std::optional<int64_t>& given, int64_t otherwise) {
        if (!given) return otherwise;
        const int64_t index = *given < 0 ? *given + size : *given;
        return std::clamp<int64_t>(backwards ? size - 1 - index : index, 0, size);
    };
    const int64_t start = clampIndex(range.start, 0), length = (clampIndex(range.stop, size) - start + step - 1) / step;
    if (length < 1) refuse("key leaves nothing of axis {}, which has the size {}.", axis, size);
    if (backwards) x = program.reversed(x, axis);
    return slice({program, x}, axis, start, length, step).id();
}

Tensors lowerGetItem(LayerCall& call) {
    using enum Subscript::Kind;
    Program& program = call.program;
    TensorId x = call.arithmeticInput();
    const Shape shape = program.shape(x);
    const std::vector<Subscript> key = parseSubscripts(call.settings.choice("key"));
    const auto named = static_cast<size_t>(
        std::ranges::count_if(key, [](const Subscript& each) { return each.kind == Index || each.kind == Range; }));
    if (named > shape.size() || std::ranges::count(key, Ellipsis, &Subscript::kind) > 1)
        refuse("key names more axes than {} has.", describeBatched(shape));
    Shape result;
    size_t axis = 0;
    for (const Subscript& each : key) {
        if (each.kind == NewAxis) result.push_back(1);
        for (size_t i = 0; each.kind == Ellipsis && i < shape.size() - named; ++i) result.push_back(shape[axis++]);
        if (each.kind == Range) result.push_back(program.shape(x = sliceAxis(program, x, axis, each))[axis]);
        if (const int64_t index = each.start.value_or(0); each.kind == Index) {
            if (index < -shape[axis] || index >= shape[axis])
                refuse("key asks for element {} of axis {}, which has {}.", index, axis, shape[axis]);
            x = program.slice(x, axis, index < 0 ? index + shape[axis] : index, 1);
        }
        if (each.kind == Range || each.kind == Index) ++axis;
    }
    result.insert(result.end(), shape.begin() + static_cast<int64_t>(axis), shape.end());
    return {program.view(x, result)};
}

}  // namespace

std::vector<LayerSpec> arithmeticLayers() {
    using enum LayerTrait;
    const Config overSteps{{"axis", 1}};
    const std::vector<Shape> sequence{{4, 3}};
    return {
        {.className = "Affine",
         .summary = "Multiplies by a constant and adds another, as x * 2 + 1 does.",
         .fields = {{"scale", FieldKind::NumberArray, 1.0, "A number, or lists of them for the last axes."},
                    {"offset", FieldKind::NumberArray, 0.0, "Added after scaling."},
                    keepMaskField()},
         .lower = lowerAffine,
         .traits = {KeepsMask, KerasOperationOnly}},
        {.className = "Clip",
         .summary = "Holds each value within a range.",
         .fields = {{"x_min", Real, nullptr, "The lowest value."},
                    {"x_max", Real, nullptr, "The highest value."},
                    keepMaskField()},
         .lower = lowerClip,
         .traits = {PerTimeStep, KeepsMask, KerasOperationOnly}},
        {.className = "Absolute",
         .summary = "Drops each value's sign.",
         .fields = {keepMaskField()},
         .lower = lowerAbsolute,
         .traits = {PerTimeStep, KeepsMask, KerasOperationOnly}},
        {.className = "Mean",
         .summary = "Averages over some axes. It heeds no mask.",
         .fields = reductionFields(),
         .lower = lowerReduction<true>,
         .exampleInputs = sequence,
         .traits = {KerasOperationOnly},
         .suggestedSettings = overSteps},
        {.className = "Sum",
         .summary = "Sums over some axes. It heeds no mask.",
         .fields = reductionFields(),
         .lower = lowerReduction<false>,
         .exampleInputs = sequence,
         .traits = {KerasOperationOnly},
         .suggestedSettings = overSteps},
        {.className = "Squeeze",
         .summary = "Removes axes of size 1.",
         .fields = {required({"axis", Sizes, -1, "The axis or axes that go."})},
         .lower = lowerSqueeze,
         .exampleInputs = {{4, 1}},
         .traits = {PassesValuesThrough, KerasOperationOnly, KerasAxisOperation}},
        {.className = "GetItem",
         .summary = "Takes a part of its input, as x[:, -1] does.",
         .fields = {required({"key", Text, ":, -1", "What stands between the brackets in Python."})},
         .lower = lowerGetItem,
         .exampleInputs = sequence,
         .traits = {KerasOperationOnly}},
    };
}

}  // namespace mantissa
