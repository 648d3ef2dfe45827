// Rescaling and Normalization, which bring the data's values into a range and have no trainable weights.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

Tensors lowerRescaling(LayerCall& call) {
    Program& program = call.program;
    const std::vector<double> scales = call.settings.reals("scale"), offsets = call.settings.reals("offset");
    const TensorId x = call.input();
    if (scales.size() == 1 && offsets.size() == 1) return {program.map({Function::Affine, scales[0], offsets[0]}, x)};

    const Shape shape = program.shape(x);
    const auto channels = static_cast<size_t>(shape.size() > 1 ? shape.back() : 1);
    if ((scales.size() != 1 && scales.size() != channels) || (offsets.size() != 1 && offsets.size() != channels)) {
        refuse("scale and offset must each be one number, or one for each of the {} channels.", channels);
    }
    const auto byChannel = [&](const std::vector<double>& values) {
        Shape sizes(shape.size(), 1);
        sizes.back() = std::ssize(values);
        return program.constant({sizes, call.intermediateFormat()}, values);
    };
    const TensorId scaled = program.product({x, byChannel(scales)}, call.intermediateType(shape));
    return {program.sum({scaled, byChannel(offsets)}, call.resultType(shape))};
}

/// Returns the setting `name` as a constant, broadcast to `sizes` and flattened.
TensorId statisticFromSetting(LayerCall& call, const char* name, const Shape& sizes) {
    auto [shape, values] = call.settings.numberArray(name);
    const bool tooDeep = shape.size() > sizes.size();
    if (!tooDeep) shape.insert(shape.begin(), sizes.size() - shape.size(), 1);
    if (tooDeep ||
        !std::ranges::equal(shape, sizes, [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; }))
        refuse("{} has the shape {}, but axis asks for one number or for {}.", name,
               describe(call.settings.numberArray(name).shape), describe(sizes));
    constexpr int64_t kMaxStatistics = 1 << 22;
    if (elementCount(sizes) > kMaxStatistics)
        refuse("axis asks for {} statistics; the limit is {}.", elementCount(sizes), kMaxStatistics);
    const Shape strides = broadcastStrides(shape);
    std::vector<double> all(elementCount(sizes));
    for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = values[stridedOffset(i, sizes, strides)];
    return call.program.constant({{std::ssize(all)}, call.accumulatorFormat()}, all);
}

/// Returns the mean and the variance, each flattened. They come from the settings, or else from the weights that
/// Keras's adapt() fits.
std::pair<TensorId, TensorId> meanAndVariance(LayerCall& call, const Shape& sizes) {
    if (call.settings.has("mean") != call.settings.has("variance"))
        refuse("it needs both mean and variance, or neither.");
    if (call.settings.has("mean"))
        return {statisticFromSetting(call, "mean", sizes), statisticFromSetting(call, "variance", sizes)};
    const auto adapted = [&](const char* name, const char* initializer) {
        const TensorId stored = call.variable(
            {.name = name, .shape = sizes, .trainable = false, .autocast = false, .initializer = initializer});
        return call.program.view(stored, {elementCount(sizes)});
    };
    const TensorId mean = adapted("mean", "zeros"), variance = adapted("variance", "ones");
    call.variable({.name = "count", .shape = {}, .integer = true, .initializer = "zeros"});
    return {mean, variance};
}

Tensors lowerNormalization(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.input();
    const std::vector<size_t> axes =
        call.settings.sizes("axis").empty() ? std::vector<size_t>{} : call.axes("axis", program.shape(x));
    Shape sizes;
    for (const size_t axis : axes) sizes.push_back(program.shape(x)[axis]);
    const std::pair statistics = meanAndVariance(call, sizes);
    return {applyOverAxes(program, x, axes, [&](TensorId rows) {
        const bool inverts = call.settings.flag("invert");
        return call.formulas()
            .standardize(call.expr(rows), call.expr(statistics.first), call.expr(statistics.second), inverts)
            .id();
    })};
}

}  // namespace

std::vector<LayerSpec> rescalingLayers() {
    using enum LayerTrait;
    return {
        {.className = "Rescaling",
         .summary = "Multiplies by a constant and adds another.",
         .fields = {required({"scale", Reals, 1.0 / 255, "The factor, or one for each channel."}),
                    {"offset", Reals, 0.0, "Added after scaling."}},
         .lower = lowerRescaling,
         .traits = {PerTimeStep, KeepsMask, Preprocesses, RescalesValues}},
        {.className = "Normalization",
         .summary = "Subtracts a fixed mean, and divides by a fixed deviation.",
         .fields = {{"axis", Sizes, -1, "The axes that have statistics of their own."},
                    {"mean", FieldKind::NumberArray, nullptr,
                     "One number, or one for each feature. Without it, the statistics are saved weights."},
                    {"variance", FieldKind::NumberArray, nullptr, "Goes with the mean.", 0},
                    {"invert", Flag, false, "Whether it undoes that instead."}},
         .lower = lowerNormalization,
         .exampleInputs = {{2, 3, 4}},
         .traits = {PerTimeStep, KeepsMask, Preprocesses, RescalesValues}},
    };
}

}  // namespace mantissa
