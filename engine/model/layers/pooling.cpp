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

template <PoolKind Kind>
Tensors lowerPooling(LayerCall& call) {
    const TensorId x = call.imageInput();
    const auto size = call.settings.pair("pool_size");
    const auto stride = call.settings.has("strides") ? call.settings.pair("strides") : size;
    Window window{{size[0], stride[0]}, {size[1], stride[1]}};
    const Shape shape = fitWindow(call.settings, window, call.program.shape(x));
    return {pool(call, Kind, window, x, shape)};
}

template <PoolKind Kind>
Tensors lowerGlobalPooling(LayerCall& call) {
    const TensorId x = call.imageInput();
    const Shape image = call.program.shape(x), kept{image[0], 1, 1, image[3]};
    TensorId y = kNoTensor;
    if (Kind == PoolKind::Max) {
        y = pool(call, Kind, {{image[1]}, {image[2]}}, x, kept);
    } else {
        y = call.result(kept);
        call.program.emit(Combine{Combine::Kind::Sum, {x}, y, {1 / static_cast<double>(image[1] * image[2])}});
    }
    return {call.settings.flag("keepdims") ? y : call.program.view(y, {image[0], image[3]})};
}

}  // namespace

std::vector<LayerSpec> poolingLayers() {
    const Fields sliding{{"pool_size", Pair, 2, "The height and width of the window.", 1},
                         {"strides", Pair, nullptr, "How far the window moves; by default its own size.", 1},
                         paddingField(),
                         channelsLastField()};
    const Fields global{{"keepdims", Flag, false, "Whether height and width stay, as axes of size 1."},
                        channelsLastField()};
    const std::vector<Shape> image{{5, 6, 3}};
    return {
        {"MaxPooling2D", "Keeps the largest value of each window.", sliding, lowerPooling<PoolKind::Max>, image},
        {"AveragePooling2D", "Averages each window.", sliding, lowerPooling<PoolKind::Average>, image},
        {"GlobalMaxPooling2D", "Keeps each channel's largest value.", global, lowerGlobalPooling<PoolKind::Max>, image},
        {"GlobalAveragePooling2D", "Averages each channel.", global, lowerGlobalPooling<PoolKind::Average>, image},
    };
}

}  // namespace mantissa
