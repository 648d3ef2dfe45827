// ATen's convolutions and pooling. Their results stay channels-last, which is how the back ends compute them.

#include <algorithm>

#include "engine/model/aten/aten_call.h"
#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"
#include "engine/ops/indexing.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using WindowAxes = std::vector<WindowAxis>;

/// Returns an argument that has one size for all the spatial axes, or one for each.
Shape sizeForEachAxis(const AtenCall& call, const char* name, size_t axes, const Shape& byDefault, int64_t least = 1) {
    Shape sizes = call.integers(name);
    if (sizes.empty()) sizes = byDefault;
    if (sizes.size() == 1) sizes.resize(axes, sizes.front());
    const auto isOutside = [&](int64_t size) { return size < least || size > kMaxWindowExtent; };
    if (sizes.size() != axes || std::ranges::any_of(sizes, isOutside))
        refuse("its {} is {}, but must be {} from {} to {}.", name, describe(sizes),
               counted(static_cast<int64_t>(axes), "number"), least, kMaxWindowExtent);
    return sizes;
}

WindowAxes windowOf(const AtenCall& call, const Shape& sizes, const Shape& defaultStrides) {
    const size_t count = sizes.size();
    const bool isNamed = call.argument("padding").is<std::string>();
    const Shape strides = sizeForEachAxis(call, "stride", count, defaultStrides),
                dilations = sizeForEachAxis(call, "dilation", count, {1}),
                padding = isNamed ? Shape(count) : sizeForEachAxis(call, "padding", count, {0}, 0);
    WindowAxes axes;
    for (size_t i = 0; i < count; ++i) {
        WindowAxis& axis = axes.emplace_back(WindowAxis{sizes[i], strides[i], dilations[i], padding[i], padding[i]});
        if (isNamed && call.text("padding") == "same") axis.padSame(axis.extent());
    }
    return axes;
}

int64_t outputsAlong(const WindowAxis& axis, int64_t size) {
    const int64_t outputs = axis.outputSize(size);
    if (outputs == 0) refuse("its window of {} does not fit an axis of size {}.", axis.extent(), size);
    return outputs;
}

/// Returns the result for x [batch, channels, spatial axes...], where the batch axis is optional.
template <class Work>
AtenTensor withBatchAxis(const AtenTensor& x, size_t axes, const Work& work) {
    if (!x.isReal() || x.rank() <= axes)
        refuse("its input is {}, but must be floats with channels and {} more axes.", describe(x.shape()), axes);
    const AtenTensor y = work(x.withRank(axes + 2));
    return x.rank() == y.rank() ? y : y.reshaped(withoutBatch(y.shape()));
}

/// Views a sequence [batch, steps, channels] as an image of one row. An image stays as it is.
Expr asImages(const Expr& x) {
    Shape shape = x.shape();
    if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
    return x.view(shape);
}

Window planeOf(const WindowAxes& axes) {
    return {axes.size() == 1 ? WindowAxis{} : axes.end()[-2], axes.back()};
}

/// The weight of a convolution, and its window.
struct ConvolutionWeight {
    AtenTensor weight;
    int64_t groups;
    WindowAxes window;

    ConvolutionWeight(const AtenCall& call, size_t axes)
        : weight(call.tensor("weight")), groups(call.integer("groups", 1)) {
        if (weight.rank() != axes + 2 || !weight.isReal() || groups < 1 || weight.size(0) % groups != 0)
            refuse("its weight is {}, which does not suit it in {}.", describe(weight.shape()),
                   counted(groups, "group"));
        const Shape shape = weight.shape();
        window = windowOf(call, {shape.begin() + 2, shape.end()}, {1});
    }

    /// Returns [taps along each axis..., channels / groups, filters], with a first axis of 1 for a sequence.
    Expr kernel() const {
        return weight.permuted(withAxesLast(weight.rank(), {1, 0}))
            .withRank(std::max<size_t>(weight.rank(), 4))
            .dense();
    }

    void requireChannels(const AtenTensor& x, int64_t channels) const {
        if (x.size(1) != channels)
            refuse("its input is {}, but its weight needs {}.", describe(x.shape()), counted(channels, "channel"));
    }
};

AtenTensor convolved(const AtenCall& call, AtenTensor x) {
    ConvolutionWeight given(call, x.rank() - 2);
    given.requireChannels(x, given.weight.size(1) * given.groups);
    Shape shape{x.size(0)};
    for (WindowAxis& axis : given.window) {
        const size_t index = shape.size() + 1;
        shape.push_back(outputsAlong(axis, x.size(index)));
        // The back ends take only padding that is narrower than the window.
        if (axis.padAfter >= axis.extent())
            x = paddedWith(x, index, std::exchange(axis.padBefore, 0), std::exchange(axis.padAfter, 0), 0);
    }
    shape.push_back(given.weight.size(0));
    const AxisList layout = channelsLast(x.rank());
    const TensorId bias = call.optionalVector("bias", shape.back());
    if (given.window.size() == 3) {
        const VolumeConv conv{x.storedAs(layout).id(), given.kernel().id(), bias, given.groups};
        return AtenTensor::inLayout(
            {call.program, convolveVolumes(call.program, conv, {given.window[0], planeOf(given.window)},
                                           x.stored().resultType(shape))},
            layout);
    }
    const Expr y(call.program, call.program.add(x.stored().resultType(shape)));
    call.program.emit(Conv{Conv::Pass::Forward, planeOf(given.window), given.groups, asImages(x.storedAs(layout)).id(),
                           given.kernel().id(), asImages(y).id(), bias});
    return AtenTensor::inLayout(y, layout);
}

/// It is computed without padding, and then cropped.
AtenTensor transposedConvolved(const AtenCall& call, const AtenTensor& x) {
    const ConvolutionWeight given(call, x.rank() - 2);
    given.requireChannels(x, given.weight.size(0));
    WindowAxes unpadded = given.window;
    Shape shape{x.size(0)};
    for (WindowAxis& axis : unpadded) {
        shape.push_back((x.size(shape.size() + 1) - 1) * axis.stride + axis.extent());
        axis.padBefore = axis.padAfter = 0;
    }
    shape.push_back(given.weight.size(1) * given.groups);
    const AxisList layout = channelsLast(x.rank());
    const Expr whole(call.program, call.program.add(x.stored().resultType(shape)));
    call.program.emit(Conv{Conv::Pass::ImageGradient, planeOf(unpadded), given.groups, asImages(whole).id(),
                           given.kernel().id(), asImages(x.storedAs(layout)).id()});

    AtenTensor y = AtenTensor::inLayout(whole, layout);
    const Shape added = sizeForEachAxis(call, "output_padding", unpadded.size(), {0}, 0);
    for (size_t i = 0; i < added.size(); ++i)
        y = paddedWith(y, i + 2, -given.window[i].padBefore, added[i] - given.window[i].padAfter, 0);
    const TensorId bias = call.optionalVector("bias", shape.back());
    return bias == kNoTensor ? y : AtenTensor::inLayout(y.storedAs(layout) + Expr(call.program, bias), layout);
}

AtenOperation convolution(size_t axes, bool isTransposed) {
    return single(
        [=](AtenCall& call) {
            return withBatchAxis(call.tensor("input"), axes, [&](const AtenTensor& x) {
                return isTransposed ? transposedConvolved(call, x) : convolved(call, x);
            });
        },
        true);
}

/// Pools x [batch, spatial axes..., channels]. A volume's planes are pooled first, and then its depth.
Expr pooledChannelsLast(const Expr& x, PoolKind kind, const WindowAxes& window) {
    Program& program = x.program();
    Shape shape = x.shape();
    if (window.size() == 3) {
        const Expr planes = pooledChannelsLast(x.view({shape[0] * shape[1], shape[2], shape[3], shape[4]}), kind,
                                               {window[1], window[2]});
        const Shape plane = planes.shape();
        const Expr y =
            pooledChannelsLast(planes.view({shape[0], shape[1], plane[1] * plane[2], shape[4]}), kind, {window[0], {}});
        return y.view({shape[0], y.shape()[1], plane[1], plane[2], shape[4]});
    }
    for (size_t i = 0; i < window.size(); ++i) shape[i + 1] = outputsAlong(window[i], shape[i + 1]);
    const Expr y(program, program.add(x.resultType(shape)));
    const TensorId argmax = kind == PoolKind::Max ? program.add(TensorType::integers(asImages(y).shape())) : kNoTensor;
    program.emit(Pool{kind, planeOf(window), asImages(x).id(), asImages(y).id(), argmax});
    return y;
}

/// Returns what each sum along one axis is divided by.
std::vector<double> windowCounts(const WindowAxis& axis, int64_t size, bool countsPadding) {
    std::vector<double> counts;
    for (int64_t i = 0; i < axis.outputSize(size); ++i) {
        const int64_t first = axis.inputAt(i, 0), margin = countsPadding ? axis.padBefore : 0;
        counts.push_back(static_cast<double>(std::min(first + axis.size, size + margin) - std::max(first, -margin)));
    }
    return counts;
}

AtenTensor pooled(const AtenCall& call, const AtenTensor& x, bool isMaximum) {
    const Shape sizes = sizeForEachAxis(call, "kernel_size", x.rank() - 2, {});
    WindowAxes window = windowOf(call, sizes, sizes);
    for (size_t i = 0; i < window.size(); ++i) {
        WindowAxis& axis = window[i];
        if (2 * axis.padBefore > axis.size) refuse("its padding is more than half of its window.");
        // ceil_mode adds a last window, if that starts inside the input.
        const int64_t size = x.size(i + 2), lastStart = axis.outputSize(size) * axis.stride - axis.padBefore;
        const bool leavesRest = (size + 2 * axis.padBefore - axis.extent()) % axis.stride != 0;
        if (call.flag("ceil_mode") && leavesRest && lastStart < size) axis.padAfter = lastStart + axis.extent() - size;
    }
    const AxisList layout = channelsLast(x.rank());
    if (isMaximum) return AtenTensor::inLayout(pooledChannelsLast(x.storedAs(layout), PoolKind::Max, window), layout);

    Expr y = pooledChannelsLast(x.storedAs(layout).widened(), PoolKind::Sum, window);
    const bool countsPadding = call.flag("count_include_pad", true);
    for (size_t i = 0; i < window.size() && !call.has("divisor_override"); ++i) {
        Shape along(x.rank(), 1);
        along[i + 1] = y.shape()[i + 1];
        y = y /
            Expr(call.program, call.program.constant({along}, windowCounts(window[i], x.size(i + 2), countsPadding)));
    }
    if (call.has("divisor_override")) y = y / call.real("divisor_override");
    return AtenTensor::inLayout(y.castLike(x.type()), layout);
}

AtenOperation pooling(size_t axes, bool isMaximum) {
    return single([=](AtenCall& call) {
        return withBatchAxis(call.tensor(), axes, [&](const AtenTensor& x) { return pooled(call, x, isMaximum); });
    });
}

/// Replaces an axis with its windows, and adds their taps as a last axis.
AtenTensor windowsAlong(const AtenTensor& given, size_t axis, const WindowAxis& window) {
    const int64_t outputs = outputsAlong(window, given.size(axis));
    requireWithinLimits({given.count() / given.size(axis), outputs, window.size});
    std::vector<double> positions;
    positions.reserve(outputs * window.size);
    for (int64_t i = 0; i < outputs * window.size; ++i)
        positions.push_back(static_cast<double>(window.inputAt(i / window.size, i % window.size) + window.padBefore));
    Shape shape = given.shape();
    shape[axis] = window.size;
    shape.insert(shape.begin() + static_cast<int64_t>(axis), outputs);
    const AtenTensor taps =
        takenAt(paddedWith(given, axis, window.padBefore, window.padAfter, 0), axis, positions).reshaped(shape);
    return taps.permuted(withAxesLast(shape.size(), {axis + 1}));
}

AtenTensor unfolded(AtenCall& call) {
    const AtenTensor x = call.tensor();
    return windowsAlong(x, call.axis("dimension", x.rank()),
                        {sizeForEachAxis(call, "size", 1, {})[0], sizeForEachAxis(call, "step", 1, {})[0]});
}

/// torch.nn.functional.unfold.
AtenTensor patchColumns(AtenCall& call) {
    const AtenTensor given = call.tensor();
    const WindowAxes window = windowOf(call, sizeForEachAxis(call, "kernel_size", 2, {}), {1});
    const AtenTensor patches = windowsAlong(windowsAlong(given.withRank(4), 2, window[0]), 3, window[1]);
    const Shape shape{patches.size(0), patches.size(1) * patches.size(4) * patches.size(5),
                      patches.size(2) * patches.size(3)};
    return patches.permuted({0, 1, 4, 5, 2, 3}).reshaped(given.rank() == 4 ? shape : withoutBatch(shape));
}

}  // namespace

AtenOperations atenWindows() {
    AtenOperations all{{"unfold", single(unfolded)}, {"im2col", single(patchColumns)}};
    for (size_t axes = 1; axes <= 3; ++axes) {
        all[fmt::format("conv{}d", axes)] = convolution(axes, false);
        if (axes < 3) all[fmt::format("conv_transpose{}d", axes)] = convolution(axes, true);
        all[fmt::format("max_pool{}d", axes)] = pooling(axes, true);
        all[fmt::format("avg_pool{}d", axes)] = pooling(axes, false);
    }
    return all;
}

}  // namespace mantissa
