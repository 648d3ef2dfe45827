// Max and average pooling in 1D and 2D, over a window or global.

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {
namespace {

using enum FieldKind;

TensorId pool(LayerCall& call, PoolKind kind, const Window& window, TensorId x, const Shape& shape) {
    const TensorId y = call.result(shape);
    const TensorId argmax = kind == PoolKind::Max ? call.program.add(TensorType::integers(shape)) : kNoTensor;
    call.program.emit(Pool{kind, window, x, y, argmax});
    return y;
}

template <PoolKind Kind, bool IsSequence>
Tensors lowerPooling(LayerCall& call) {
    const TensorId x = inputAsImage(call, IsSequence);
    const auto perAxis = [&](const char* key) {
        return IsSequence ? std::array{int64_t{1}, size1D(call.settings, key)} : call.settings.pair(key);
    };
    const auto size = perAxis("pool_size"), stride = call.settings.has("strides") ? perAxis("strides") : size;
    Window window{{size[0], stride[0]}, {size[1], stride[1]}};
    const Shape shape = padWindow(call.settings, window, call.program.shape(x), IsSequence);
    return {undoImageView(call.program, pool(call, Kind, window, x, shape), IsSequence)};
}

template <PoolKind Kind, bool IsSequence>
Tensors lowerGlobalPooling(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = inputAsImage(call, IsSequence);
    const bool usesMask = IsSequence && (Kind == PoolKind::Average || call.settings.flag("use_mask"));
    const TensorId mask = usesMask ? timeStepMask(call) : kNoTensor;
    const Shape image = program.shape(x), kept{image[0], 1, 1, image[3]};
    TensorId y = kNoTensor;
    if (Kind == PoolKind::Max) {
        y = pool(call, Kind, {{image[1]}, {image[2]}}, applyMask(program, mask, x, -call.computeFormat().largest()),
                 kept);
        if (mask != kNoTensor) y = applyMask(program, notEqualMask(program, mask, 0, 1), y);
    } else {
        y = (mask == kNoTensor ? mean(call.expr(x), {1, 2}) : call.formulas().maskedMean(call.expr(x), call.expr(mask)))
                .id();
    }
    return {call.settings.flag("keepdims") ? undoImageView(program, y, IsSequence)
                                           : program.view(y, {image[0], image[3]})};
}

}  // namespace

std::vector<LayerSpec> poolingLayers() {
    using enum LayerTrait;
    const Fields window2D{{"pool_size", Pair, 2, "The height and width of the window.", 1},
                          {"strides", Pair, nullptr, "How far the window moves; by default its own size.", 1},
                          paddingField(),
                          channelsLastField()};
    const Fields global{{"keepdims", Flag, false, "Whether height and width stay, as axes of size 1."},
                        channelsLastField()};
    const Fields window1D{size1DField("pool_size", 2, "The length of the window."),
                          size1DField("strides", nullptr, "How far the window moves; by default its own size."),
                          paddingField(), channelsLastField()};
    const Fields overTime{{"keepdims", Flag, false, "Whether time stays, as an axis of size 1."}, channelsLastField()};
    const Fields useMask{{"use_mask", Flag, true, "Whether masked steps are left out. In Keras they are not."}};
    const std::vector<Shape> image{{5, 6, 3}}, sequence{{6, 3}};
    using enum PoolKind;
    return {
        {.className = "MaxPooling2D",
         .summary = "Keeps the largest value of each window.",
         .fields = window2D,
         .lower = lowerPooling<Max, false>,
         .exampleInputs = image},
        {.className = "AveragePooling2D",
         .summary = "Averages each window.",
         .fields = window2D,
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
         .fields = window1D,
         .lower = lowerPooling<Max, true>,
         .exampleInputs = sequence},
        {.className = "AveragePooling1D",
         .summary = "Averages each stretch of time.",
         .fields = window1D,
         .lower = lowerPooling<Average, true>,
         .exampleInputs = sequence},
        {.className = "GlobalMaxPooling1D",
         .summary = "Keeps each feature's largest value over time.",
         .fields = overTime + useMask,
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
