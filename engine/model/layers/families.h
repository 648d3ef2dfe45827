#pragma once

// The catalogue's rows, a file for each family, and what several families share.

#include "engine/model/layer_call.h"

namespace mantissa {

std::vector<LayerSpec> coreLayers();
std::vector<LayerSpec> convolutionLayers();
std::vector<LayerSpec> poolingLayers();
std::vector<LayerSpec> normalizationLayers();
std::vector<LayerSpec> activationLayers();
std::vector<LayerSpec> reshapingLayers();
std::vector<LayerSpec> mergingLayers();

// activations.cpp
Field activationField();
/// Applies the function that the setting "activation" names.
TensorId activate(LayerCall& call, TensorId x);

// core.cpp
/// The initialiser, regularizer and constraint of the variable `name`.
Fields variableFields(const std::string& name, const char* initializer);
/// What Dense and the convolutions share.
Fields kernelAndBiasFields();

// convolution.cpp
Field paddingField();
Field channelsLastField();
/// Pads `window` as the setting "padding" asks, and returns the shape that it makes of `image`.
Shape fitWindow(const Settings& settings, Window& window, const Shape& image);

}  // namespace mantissa
