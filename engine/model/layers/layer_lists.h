#pragma once

// The catalogue's rows. Each function returns the layer classes that one file of this folder defines.

#include "engine/model/catalogue.h"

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

}  // namespace mantissa
