#pragma once

// Sliding windows over volumes, [batch, depth, height, width, channels]. Back ends have only 2-D windows, so the taps
// along the depth are first gathered side by side. One operation then sums the whole window, and rounds once. The
// gathered copy is larger than the input by the window's depth over its stride.

#include "engine/model/layer_call.h"

namespace mantissa {

/// Returns a setting, such as "kernel_size", that has one positive size for all spatial axes or one for each.
std::vector<int64_t> sizesPerAxis(const Settings& settings, const char* key, size_t rank);

struct VolumeWindow {
    WindowAxis depth;
    Window plane;

    /// Each list has a size for each of the last one, two or three axes.
    static VolumeWindow of(Shape sizes, Shape strides, Shape dilations);

    /// Adds Keras's 'same' padding if `isSame`, and returns the output's shape, with the channels of `volume`. Throws
    /// an InputError if the window does not fit.
    Shape fit(const Shape& volume, bool isSame);
};

/// Returns the window that the settings "kernel_size", "strides" and "dilation_rate" describe.
VolumeWindow convolutionWindow(const Settings& settings, size_t rank);

/// Returns the layer's input, and refuses it unless it is a batch of volumes.
TensorId volumeInput(LayerCall& call);

/// Views volumes as images, [batch × depth, height, width, channels].
TensorId volumesAsImages(Program& program, TensorId volumes);

/// Slides `axis` along the second axis of x [outer, length, lines, inner], with zeros beyond its ends. Returns
/// [outer, outputs, lines, taps × inner]. The gradients of an element's copies are summed before they are rounded.
TensorId gatherTaps(Program& program, TensorId x, const WindowAxis& axis, int64_t outputs);

/// The operands of a convolution of volumes. The kernel is [depth, rows, columns, channels / groups, filters].
struct VolumeConv {
    TensorId x, kernel;
    TensorId bias = kNoTensor;
    int64_t groups = 1;
};

/// `window` has been fitted to x, and `result` has the shape that this gave, with the filters as its channels.
TensorId convolveVolumes(Program& program, const VolumeConv& conv, const VolumeWindow& window, TensorType result);

}  // namespace mantissa
