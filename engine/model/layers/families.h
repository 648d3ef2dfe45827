#pragma once

// The catalogue's rows, from one file for each family of layers, and the helpers that several families share.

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

/// The ports of a layer with one input and an optional explicit mask, which replaces the input's own.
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
/// A setting that chooses one of the element-wise activations.
Field elementFunctionField(const char* key, const char* initial, const char* help);
ElementFunction elementFunction(const Settings& settings, const char* key);

// core.cpp
/// The initialiser, regularizer and constraint of the variable `name`.
Fields variableFields(const std::string& name, const char* initializer);
/// The activation, use_bias, kernel and bias settings that Dense and the convolutions share.
Fields kernelAndBiasFields(const std::string& kernel = "kernel");
Field seedField();
/// The linear map x · kernel + bias, with x [..., features] flattened so that the result is [rows, columns]. The kernel
/// and the optional bias are reshaped as needed.
TensorId project(LayerCall& call, TensorId x, TensorId kernel, TensorId bias);

// resizing.cpp
/// The settings "height" and "width".
Fields sizeFields();
/// The settings that Keras saves with every image preprocessing layer.
Fields pictureFields();
Field filterField(const char* initial);
/// Resizes images with the filter that the setting "interpolation" names.
TensorId resized(LayerCall& call, TensorId x, int64_t height, int64_t width, bool antialias = false);
/// A centre crop to the settings "height" and "width". If `wholeView`, or if x is too small, the largest central window
/// of that aspect ratio is resized instead.
TensorId centreOf(LayerCall& call, TensorId x, bool wholeView = false);

// padding_cropping.cpp
/// Crops or pads x to the window whose corner is at (top, left), with zeros where the window lies outside x.
TensorId framed(Program& program, TensorId x, int64_t top, int64_t left, int64_t height, int64_t width);

// normalization.cpp
/// Applies work(rows) to x as [rows, features], where the features are the given axes.
TensorId overAxes(Program& program, TensorId x, const std::vector<size_t>& axes,
                  const std::function<TensorId(TensorId)>& work);
/// x divided by its L2 norm over the given axes.
TensorId unitLength(LayerCall& call, TensorId x, const std::vector<size_t>& axes);

// convolution.cpp
Field paddingField();
Field channelsLastField();
/// A size that Keras saves as a list of one.
Field lengthField(const char* key, Value initial, const char* help);
int64_t lengthOf(const Settings& settings, const char* key);
/// The input as images. A sequence is viewed as an image of one row, so that 1D layers can use the 2D operations.
TensorId imageOf(LayerCall& call, bool isSequence);
/// Undoes imageOf(), for a result.
TensorId fromImage(Program& program, TensorId image, bool isSequence);
/// Sets the padding of `window` from the setting "padding", and returns the output shape for `image`.
Shape fitWindow(const Settings& settings, Window& window, const Shape& image, bool isSequence);

}  // namespace mantissa
