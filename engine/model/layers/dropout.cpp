// Dropout and its variants.

#include <algorithm>
#include <cmath>

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Returns the setting "noise_shape", extended to the rank of `shape`. Axes align from the last.
Shape noiseShapeOf(const Settings& settings, const Shape& shape) {
    if (!settings.has("noise_shape")) return shape;
    Shape noise = settings.sizes("noise_shape");
    bool fits = noise.size() <= shape.size();
    if (fits) noise.insert(noise.begin(), shape.size() - noise.size(), 1);
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        // The data decides the batch size, so any size above 1 there means the whole batch.
        if (noise[axis] == kDynamicSize || (axis == 0 && noise[axis] > 1)) noise[axis] = shape[axis];
        fits = noise[axis] == 1 || noise[axis] == shape[axis];
    }
    if (fits) return noise;
    refuse("noise_shape is {}, but each size must be 1, null or that of {}.", settings.value("noise_shape").describe(),
           describeBatched(shape));
}

Tensors lowerDropout(LayerCall& call) {
    const TensorId x = call.input();
    return {call.dropout(x, call.dropoutRate("rate"), call.seededKey(),
                         noiseShapeOf(call.settings, call.program.shape(x)))};
}

template <size_t Rank>
Tensors lowerSpatialDropout(LayerCall& call) {
    const TensorId x = Rank == 1 ? call.sequenceInput() : Rank == 2 ? call.imageInput() : volumeInput(call);
    Shape noise = call.program.shape(x);
    std::fill(noise.begin() + 1, noise.end() - 1, 1);
    return {call.dropout(x, call.dropoutRate("rate"), call.seededKey(), noise)};
}

Tensors lowerGaussianDropout(LayerCall& call) {
    const TensorId x = call.input();
    const double rate = call.dropoutRate("rate");
    if (rate == 0) return {x};
    const Shape shape = call.program.shape(x);
    const Draw::Parameters meanAndStddev{1, static_cast<float>(std::sqrt(rate / (1 - rate)))};
    const TensorId noise =
        call.draw({Draw::Kind::Normal, meanAndStddev, meanAndStddev}, shape[0], elementCount(withoutBatch(shape)));
    return {call.program.product({x, call.program.view(noise, shape)}, call.resultType(shape))};
}

/// A dropped value becomes SELU's lower limit (Klambauer et al., 2017). The result is then scaled and shifted back to
/// the mean and variance of x.
Tensors lowerAlphaDropout(LayerCall& call) {
    constexpr double kSeluLowerLimit = -1.7580993408473766;
    Program& program = call.program;
    const TensorId x = call.input();
    const Shape shape = program.shape(x), noise = noiseShapeOf(call.settings, shape);
    const double rate = call.dropoutRate("rate"), kept = 1 - rate;
    if (rate == 0) return {x};
    const double scale = 1 / std::sqrt(kept * (1 + rate * kSeluLowerLimit * kSeluLowerLimit));
    if (call.narrowsIntermediates()) {
        const Expr isKept = call.expr(call.dropout(program.filled({shape}, true), rate, call.seededKey(), noise));
        return {(scale * where(isKept, call.expr(x), kSeluLowerLimit) - scale * rate * kSeluLowerLimit).id()};
    }
    const TensorId raised =
        program.map({Function::Affine, 1, -kSeluLowerLimit}, program.cast(x, call.accumulatorFormat()));
    const TensorId y = call.result(shape);
    program.emit(Map{{Function::Affine, scale * kept, scale * kept * kSeluLowerLimit},
                     call.dropout(raised, rate, call.seededKey(), noise),
                     y});
    return {y};
}

}  // namespace

std::vector<LayerSpec> dropoutLayers() {
    using enum LayerTrait;
    const Fields rateAndSeed{required({"rate", Real, 0.25, "The share that is dropped.", 0, 1}), seedField()};
    const Fields noiseShape{
        {"noise_shape", Sizes, nullptr,
         "With 1 for each axis along which values are dropped together: None, 1, 1, 1 drops whole images.", 1}};
    return {
        {.className = "Dropout",
         .summary = "Zeroes a random share of its input during training.",
         .fields = rateAndSeed + noiseShape,
         .lower = lowerDropout,
         .traits = {PassesValuesThrough, PerTimeStep, KeepsMask}},
        {.className = "SpatialDropout1D",
         .summary = "Zeroes a random share of each sequence's features during training.",
         .fields = rateAndSeed + Fields{{"noise_shape", Ignored}},
         .lower = lowerSpatialDropout<1>,
         .exampleInputs = {{3, 5}},
         .traits = {PerTimeStep, KeepsMask, KerasRefusesTrainable}},
        {.className = "SpatialDropout2D",
         .summary = "Zeroes a random share of each image's channels during training.",
         .fields = rateAndSeed + Fields{dataFormatField(), {"noise_shape", Ignored}},
         .lower = lowerSpatialDropout<2>,
         .exampleInputs = {{2, 3, 5}},
         .traits = {OnlyKerasKeepsMask, KerasRefusesTrainable}},
        {.className = "SpatialDropout3D",
         .summary = "Zeroes a random share of each volume's channels during training.",
         .fields = rateAndSeed + Fields{dataFormatField(), {"noise_shape", Ignored}},
         .lower = lowerSpatialDropout<3>,
         .exampleInputs = {{2, 2, 3, 5}},
         .traits = {OnlyKerasKeepsMask, KerasRefusesTrainable}},
        {.className = "GaussianDropout",
         .summary = "Multiplies by noise during training, with the variance that dropout would have.",
         .fields = rateAndSeed,
         .lower = lowerGaussianDropout,
         .traits = {PerTimeStep, KeepsMask}},
        {.className = "AlphaDropout",
         .summary = "Dropout that keeps the mean and the variance, for use with SELU.",
         .fields = rateAndSeed + noiseShape,
         .lower = lowerAlphaDropout,
         .traits = {PerTimeStep, KeepsMask}},
    };
}

}  // namespace mantissa
