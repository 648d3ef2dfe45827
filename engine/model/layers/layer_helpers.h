#pragma once

// The settings and lowering steps that several files of this folder share, grouped by the file that defines them.

#include "engine/model/layer_call.h"
#include "engine/model/layers/layer_lists.h"
#include "engine/model/masks.h"
#include "engine/ops/array_functions.h"

namespace mantissa {

/// Returns the ports of a layer with one input and an optional explicit mask, which replaces the input's own.
inline std::vector<Port> maskablePorts() {
    return {{}, {kMaskPort, 0, 1}};
}

// masking.cpp
/// As LayerCall::mask(), for a layer that takes one flag for each time step, [batch, steps].
TensorId timeStepMask(LayerCall& call, const std::string& port = kMaskPort, size_t input = 0);
Field keepMaskField();

// activations.cpp
Field activationField();
/// Applies the function that the setting "activation" names.
TensorId activate(LayerCall& call, TensorId x);
/// Returns a setting that chooses one of the element-wise activations.
Field elementFunctionField(const char* key, const char* initial, const char* help);
ElementFunction elementFunction(const Settings& settings, const char* key);

// input_and_dense.cpp
/// Returns the initialiser, regularizer and constraint settings of the variable `name`.
Fields variableFields(const std::string& name, const char* initializer);
/// Returns the activation, use_bias, kernel and bias settings that Dense and the convolutions share.
Fields kernelAndBiasFields(const std::string& kernel = "kernel");
Field seedField();
/// Emits x · kernel + bias, with x [..., features] flattened so that the result is [rows, columns]. The kernel and
/// the optional bias are reshaped as needed.
TensorId linearProjection(LayerCall& call, TensorId x, TensorId kernel, TensorId bias, const Sublayer& sublayer = {});
/// Returns a bias as it is added to a product. Delayed scaling rounds a float32 one to bfloat16, as Keras does.
TensorId biasOfProduct(LayerCall& call, TensorId bias);
/// Returns the setting that each of CastRules::delayedFloat8Layers needs.
Field amaxHistoryField();

// lora.cpp
Fields loraFields();
/// Declares a kernel and returns it as the layer reads it, with LoRA's change if the setting "lora_rank" is given.
/// Keras lists the bias before LoRA's factors, so this then declares a bias too, unless `biasShape` is empty.
TensorId kernelWithLora(LayerCall& call, VariableSpec spec, const Shape& biasShape = {});

// resizing.cpp
/// Returns the settings "height" and "width".
Fields heightAndWidthFields();
/// Returns the settings that Keras saves with every image preprocessing layer.
Fields imageLayerFields();
Field interpolationField(const char* initial);
/// Resizes images with the filter that the setting "interpolation" names.
TensorId resizeImages(LayerCall& call, TensorId x, int64_t height, int64_t width, bool antialias = false);
/// Crops the centre of x to the settings "height" and "width". If `useLargestWindow`, or if x is too small, the largest
/// central window of that aspect ratio is resized instead.
TensorId centerCrop(LayerCall& call, TensorId x, bool useLargestWindow = false);

// padding_cropping.cpp
/// Crops or pads x to the window whose corner is at (top, left), with zeros where the window lies outside x.
TensorId padOrCrop(Program& program, TensorId x, int64_t top, int64_t left, int64_t height, int64_t width);

// merging.cpp
/// Returns a [batch, M, K] times the transpose of b [batch, N, K], or times b [batch, K, N] itself.
Expr batchedProduct(LayerCall& call, const Expr& a, const Expr& b, bool transposeB);

// recurrent.cpp
/// Returns the settings of a recurrent layer, with those of its cell among them.
Fields recurrentFields(const Fields& cellFields);
Fields lstmCellFields();

// convolution.cpp
inline constexpr int64_t kMaxWindowExtent = 1 << 15;
Field paddingField();
/// A class that has this setting is lowered for channels_last alone. See channels_first.h.
Field dataFormatField();
/// Returns the settings of a convolution's window, each with one size for all spatial axes or one for each.
Fields windowFieldsPerAxis();
/// Returns a setting for a 1D layer's size, such as "kernel_size", which Keras saves as a list of one.
Field size1DField(const char* key, Value initial, const char* help);
int64_t size1D(const Settings& settings, const char* key);
/// Returns the input as images. A sequence is viewed as an image of one row, so that 1D layers can use 2D operations.
TensorId inputAsImage(LayerCall& call, bool isSequence);
/// Undoes inputAsImage(), for a result.
TensorId undoImageView(Program& program, TensorId image, bool isSequence);
/// Sets the padding of `window` from the setting "padding", and returns the output shape for `image`.
Shape padWindow(const Settings& settings, Window& window, const Shape& image, bool isSequence);

}  // namespace mantissa
