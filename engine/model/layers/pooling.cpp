#include "engine/model/layers/families.h"

namespace mantissa {
namespace {

using enum FieldKind;

TensorId pool(LayerCall& call, PoolKind kind, const Window& window, TensorId x, const Shape& shape) {
    const TensorId y = call.result(shape);
    const TensorId winners = kind == PoolKind::Max ? call.program.add(TensorType::integers(shape)) : kNoTensor;
    call.program.emit(Pool{kind, window, x, y, winners});
    return y;
}

template <PoolKind Kind, bool IsSequence>
Tensors lowerPooling(LayerCall& call) {
    const TensorId x = imageOf(call, IsSequence);
    const auto both = [&](const char* key) {
        return IsSequence ? std::array{int64_t{1}, lengthOf(call.settings, key)} : call.settings.pair(key);
    };
    const auto size = both("pool_size"), stride = call.settings.has("strides") ? both("strides") : size;
    Window window{{size[0], stride[0]}, {size[1], stride[1]}};
    const Shape shape = fitWindow(call.settings, window, call.program.shape(x), IsSequence);
    return {fromImage(call.program, pool(call, Kind, window, x, shape), IsSequence)};
}

/// The weights of a masked mean: 1 / count at each unmasked step, computed as the softmax of scores that are far apart.
TensorId sharesOf(Program& program, TensorId mask, Format format) {
    constexpr double kFar = 1e4;
    const TensorId scores = program.map({Function::Affine, kFar}, program.cast(mask, format)),
                   shares = program.addLike(scores);
    program.emit(Softmax{scores, shares});
    return program.view(shares, {program.shape(mask)[0], 1, program.shape(mask)[1], 1});
}

/// A row whose steps are all masked gives 0.
template <PoolKind Kind, bool IsSequence>
Tensors lowerGlobalPooling(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = imageOf(call, IsSequence);
    const bool heedsMask = IsSequence && (Kind == PoolKind::Average || call.settings.flag("use_mask"));
    const TensorId mask = heedsMask ? stepMask(call) : kNoTensor;
    const Shape image = program.shape(x), kept{image[0], 1, 1, image[3]};
    TensorId y = kNoTensor;
    if (Kind == PoolKind::Max) {
        y = pool(call, Kind, {{image[1]}, {image[2]}}, whereSet(program, mask, x, -call.compute().largest()), kept);
        if (mask != kNoTensor) y = whereSet(program, maskWhereDiffers(program, mask, 0, 1), y);
    } else if (y = call.result(kept); mask == kNoTensor) {
        program.emit(Combine{Combine::Kind::Sum, {x}, y, {1 / static_cast<double>(image[1] * image[2])}});
    } else {
        program.emit(Combine{Combine::Kind::Product,
                             {whereSet(program, mask, x), sharesOf(program, mask, accumulatorFor(call.compute()))},
                             y});
    }
    return {call.settings.flag("keepdims") ? fromImage(program, y, IsSequence) : program.view(y, {image[0], image[3]})};
}

}  // namespace

std::vector<LayerSpec> poolingLayers() {
    using enum LayerTrait;
    const Fields sliding{{"pool_size", Pair, 2, "The height and width of the window.", 1},
                         {"strides", Pair, nullptr, "How far the window moves; by default its own size.", 1},
                         paddingField(),
                         channelsLastField()};
    const Fields global{{"keepdims", Flag, false, "Whether height and width stay, as axes of size 1."},
                        channelsLastField()};
    const Fields along{lengthField("pool_size", 2, "The length of the window."),
                       lengthField("strides", nullptr, "How far the window moves; by default its own size."),
                       paddingField(), channelsLastField()};
    const Fields overTime{{"keepdims", Flag, false, "Whether time stays, as an axis of size 1."}, channelsLastField()};
    const Fields heeding{{"use_mask", Flag, true, "Whether masked steps are left out. In Keras they are not."}};
    const std::vector<Shape> image{{5, 6, 3}}, sequence{{6, 3}};
    using enum PoolKind;
    return {
        {.className = "MaxPooling2D",
         .summary = "Keeps the largest value of each window.",
         .fields = sliding,
         .lower = lowerPooling<Max, false>,
         .exampleInputs = image},
        {.className = "AveragePooling2D",
         .summary = "Averages each window.",
         .fields = sliding,
         .lower = lowerPooling<Average, false>,
         .exampleInputs = image},
        {.className = "GlobalMaxPooling2D",
         .summary = "Keeps each channel's largest value.",
         .fields = global,
         .lower = lowerGlobalPooling<Max, false>,
         .exampleInputs = image},
        {.className = "GlobalAveragePooling2D",
         .summary = "Averages each channel.",
         .fields = global,
         .lower = lowerGlobalPooling<Average, false>,
         .exampleInputs = image},
        {.className = "MaxPooling1D",
         .summary = "Keeps the largest value of each stretch of time.",
         .fields = along,
         .lower = lowerPooling<Max, true>,
         .exampleInputs = sequence},
        {.className = "AveragePooling1D",
         .summary = "Averages each stretch of time.",
         .fields = along,
         .lower = lowerPooling<Average, true>,
         .exampleInputs = sequence},
        {.className = "GlobalMaxPooling1D",
         .summary = "Keeps each feature's largest value over time.",
         .fields = overTime + heeding,
         .lower = lowerGlobalPooling<Max, true>,
         .exampleInputs = sequence,
         .ports = maskablePorts(),
         .traits = {KerasTakesNoMask}},
        {.className = "GlobalAveragePooling1D",
         .summary = "Averages each feature over the steps that are not masked.",
         .fields = overTime,
         .lower = lowerGlobalPooling<Average, true>,
         .exampleInputs = sequence,
         .ports = maskablePorts()},
    };
}

}  // namespace mantissa
