#include "engine/model/layers/volumes.h"

#include <utility>

#include "engine/model/layers/layer_helpers.h"

namespace mantissa {

std::vector<int64_t> sizesPerAxis(const Settings& settings, const char* key, size_t rank) {
    std::vector<int64_t> sizes = settings.sizes(key);
    if (settings.value(key).isNumber()) sizes.assign(rank, settings.integer(key));
    if (sizes.size() == rank && std::ranges::count(sizes, kDynamicSize) == 0) return sizes;
    refuse("{} is {}, but must be one whole number, or a list of {}.", key, settings.value(key).describe(), rank);
}

VolumeWindow VolumeWindow::of(Shape sizes, Shape strides, Shape dilations) {
    for (Shape* list : {&sizes, &strides, &dilations}) list->insert(list->begin(), 3 - list->size(), 1);
    const auto along = [&](size_t axis) {
        const WindowAxis window{sizes[axis], strides[axis], dilations[axis]};
        if (std::max(window.extent(), window.stride) > kMaxWindowExtent)
            refuse("its window or stride is past the limit of {}.", kMaxWindowExtent);
        return window;
    };
    return {along(0), {along(1), along(2)}};
}

Shape VolumeWindow::fit(const Shape& volume, bool isSame) {
    Shape result = volume;
    for (size_t index = 1; WindowAxis* const axis : {&depth, &plane.rows, &plane.columns}) {
        if (isSame) axis->padSame(volume[index]);
        result[index] = axis->outputSize(volume[index]);
        if (result[index] == 0) {
            refuse("its window of {} does not fit an axis of size {}. Use a smaller one, or padding 'same'.",
                   axis->extent(), volume[index]);
        }
        ++index;
    }
    return result;
}

VolumeWindow convolutionWindow(const Settings& settings, size_t rank) {
    const Shape sizes = sizesPerAxis(settings, "kernel_size", rank), strides = sizesPerAxis(settings, "strides", rank);
    return VolumeWindow::of(sizes, strides, sizesPerAxis(settings, "dilation_rate", rank));
}

TensorId volumeInput(LayerCall& call) {
    const TensorId x = call.input();
    if (call.program.shape(x).size() == 5) return x;
    refuse("expected [batch, depth, height, width, channels] but got {}. Reshape the input.",
           describeBatched(call.program.shape(x)));
}

TensorId volumesAsImages(Program& program, TensorId volumes) {
    const Shape shape = program.shape(volumes);
    return program.view(volumes, {shape[0] * shape[1], shape[2], shape[3], shape[4]});
}

TensorId gatherTaps(Program& program, TensorId x, const WindowAxis& axis, int64_t outputs) {
    constexpr int64_t kMaxTaps = 128;  // Each is an operation.
    if (axis.size > kMaxTaps) refuse("its window has {} taps along one axis; the limit is {}.", axis.size, kMaxTaps);
    const Format format = program.format(x);
    const bool overlaps = axis.size > 1 && axis.extent() > axis.stride;
    if (overlaps && !format.holds(kFloat32)) x = program.cast(x, format, {accumulatorFor(format)});
    const Shape shape = program.shape(x);
    const Expr padded(program,
                      padOrCrop(program, x, -axis.padBefore, 0, (outputs - 1) * axis.stride + axis.extent(), shape[2]));
    Concat gathered{3, {}, kNoTensor};
    for (int64_t tap = 0; tap < axis.size; ++tap)
        gathered.parts.push_back(slice(padded, 1, tap * axis.dilation, outputs, axis.stride).id());
    if (axis.size == 1) return gathered.parts.front();
    gathered.y = program.add(padded.resultType({shape[0], outputs, shape[2], axis.size * shape[3]}));
    program.emit(gathered);
    return gathered.y;
}

TensorId convolveVolumes(Program& program, const VolumeConv& conv, const VolumeWindow& window, TensorType result) {
    const Shape volume = program.shape(conv.x), kernel = program.shape(conv.kernel);
    const int64_t depth = result.shape[1];
    // Each group's channels stay together, with its taps side by side.
    const TensorId byGroup =
        program.view(conv.x, {volume[0], volume[1], volume[2] * volume[3] * conv.groups, kernel[3]});
    const TensorId images = program.view(gatherTaps(program, byGroup, window.depth, depth),
                                         {volume[0] * depth, volume[2], volume[3], kernel[0] * volume[4]});
    const Expr flatKernel = transpose({program, conv.kernel}, {1, 2, 0, 3, 4})
                                .view({kernel[1], kernel[2], kernel[0] * kernel[3], kernel[4]});
    const Shape shape = std::exchange(result.shape, {volume[0] * depth, result.shape[2], result.shape[3], kernel[4]});
    const TensorId y = program.add(std::move(result));
    program.emit(Conv{Conv::Pass::Forward, window.plane, conv.groups, images, flatKernel.id(), y, conv.bias});
    return program.view(y, shape);
}

}  // namespace mantissa
