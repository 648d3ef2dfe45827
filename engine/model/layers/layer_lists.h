#pragma once

// The catalogue's rows. Each function returns the layer classes that one file of this folder defines.

#include "engine/model/catalogue.h"

namespace mantissa {

std::vector<LayerSpec> inputAndDenseLayers();
std::vector<LayerSpec> dropoutLayers();
std::vector<LayerSpec> resizingLayers();
std::vector<LayerSpec> rescalingLayers();
std::vector<LayerSpec> augmentationLayers();
std::vector<LayerSpec> paddingAndCroppingLayers();
std::vector<LayerSpec> convolutionLayers();
std::vector<LayerSpec> convolution3DLayers();
std::vector<LayerSpec> poolingLayers();
std::vector<LayerSpec> pooling3DLayers();
std::vector<LayerSpec> recurrentLayers();
std::vector<LayerSpec> convLstmLayers();
std::vector<LayerSpec> wrapperLayers();
std::vector<LayerSpec> embeddingLayers();
std::vector<LayerSpec> categoryEncodingLayers();
std::vector<LayerSpec> multiHeadAttentionLayers();
std::vector<LayerSpec> normalizationLayers();
std::vector<LayerSpec> activationLayers();
std::vector<LayerSpec> reshapingLayers();
std::vector<LayerSpec> mergingLayers();
std::vector<LayerSpec> applicationLayers();
std::vector<LayerSpec> maskLayers();
std::vector<LayerSpec> einsumLayers();
std::vector<LayerSpec> luongAndBahdanauAttentionLayers();
std::vector<LayerSpec> arithmeticLayers();
std::vector<LayerSpec> parameterLayers();

}  // namespace mantissa
