#pragma once

// The catalogue's rows, a file for each family, and what several families share.

#include <functional>

#include "engine/model/layer_call.h"
#include "engine/model/masks.h"

namespace mantissa {

std::vector<LayerSpec> coreLayers();
std::vector<LayerSpec> dropoutLayers();
std::vector<LayerSpec> resizingLayers();
std::vector<LayerSpec> scalingLayers();
std::vector<LayerSpec> augmentationLayers();
std::vector<LayerSpec> framingLayers();
std::vector<LayerSpec> convolutionLayers();
std::vector<LayerSpec> poolingLayers();
std::vector<LayerSpec> recurrentLayers();
std::vector<LayerSpec> wrapperLayers();
std::vector<LayerSpec> embeddingLayers();
std::vector<LayerSpec> attentionLayers();
std::vector<LayerSpec> normalizationLayers();
std::vector<LayerSpec> activationLayers();
std::vector<LayerSpec> reshapingLayers();
std::vector<LayerSpec> mergingLayers();
std::vector<LayerSpec> maskLayers();
std::vector<LayerSpec> einsumLayers();
std::vector<LayerSpec> scoringLayers();
std::vector<LayerSpec> arithmeticLayers();

/// One input, and a mask that may be wired in place of its own.
inline std::vector<Port> maskablePorts() {
    return {{}, {kMaskPort, 0, 1}};
}

// masking.cpp
/// As LayerCall::mask(), for a layer that takes one flag for each time step, [batch, steps].
TensorId stepMask(LayerCall& call, const std::string& port = kMaskPort, size_t input = 0);
Field keepMaskField();

// activations.cpp
Field activationField();
/// Applies the function that the setting "activation" names.
TensorId activate(LayerCall& call, TensorId x);
/// A choice among the functions that work element by element.
Field elementFunctionField(const char* key, const char* initial, const char* help);
ElementFunction elementFunction(const Settings& settings, const char* key);

// core.cpp
/// The initialiser, regularizer and constraint of the variable `name`.
Fields variableFields(const std::string& name, const char* initializer);
/// What Dense and the convolutions share.
Fields kernelAndBiasFields(const std::string& kernel = "kernel");
Field seedField();
/// x [..., features] times the kernel, plus the optional bias, as [rows, columns]. Both may have any shape of their
/// size.
TensorId project(LayerCall& call, TensorId x, TensorId kernel, TensorId bias);

// resizing.cpp
/// The settings "height" and "width".
Fields sizeFields();
/// What Keras saves with every layer that prepares pictures.
Fields pictureFields();
Field filterField(const char* initial);
/// By the filter that the setting "interpolation" names.
TensorId resized(LayerCall& call, TensorId x, int64_t height, int64_t width, bool antialias = false);
/// The middle of x at the size that the settings give. If `wholeView`, or if x is too small, it is the largest window
/// of that shape, resized.
TensorId centreOf(LayerCall& call, TensorId x, bool wholeView = false);

// framing.cpp
/// The window whose corner is at (top, left), with zeros where it lies outside x.
TensorId framed(Program& program, TensorId x, int64_t top, int64_t left, int64_t height, int64_t width);

// normalization.cpp
/// Applies work(rows) to x as [rows, features], where the features are the given axes.
TensorId overAxes(Program& program, TensorId x, const std::vector<size_t>& axes,
                  const std::function<TensorId(TensorId)>& work);
/// x with a length of 1 over the given axes.
TensorId unitLength(LayerCall& call, TensorId x, const std::vector<size_t>& axes);

// convolution.cpp
Field paddingField();
Field channelsLastField();
/// A size that Keras saves as a list of one.
Field lengthField(const char* key, Value initial, const char* help);
int64_t lengthOf(const Settings& settings, const char* key);
/// The input, with a sequence seen as an image of one row.
TensorId imageOf(LayerCall& call, bool isSequence);
/// The reverse, for a result.
TensorId fromImage(Program& program, TensorId image, bool isSequence);
/// Pads `window` as the setting "padding" asks, and returns the shape that it makes of `image`.
Shape fitWindow(const Settings& settings, Window& window, const Shape& image, bool isSequence);

}  // namespace mantissa
