#pragma once

// A Keras layer of the user's own, as the Python package traced it. It is one layer of the class Traced, with its own
// policy and weights. Each run of its operations, from one call of a sublayer to the next, is a node with a ModuleCode.
//
// An operation is a class of the catalogue, or one of the few in traced_lowering.cpp. Its arguments are that class's
// settings, a list of tensors for each port, and optionally a "format" to compute in.

#include <algorithm>

#include "engine/model/catalogue.h"

namespace mantissa {

inline constexpr const char* kTracedClass = "Traced";
/// RegularizationTerm::setting for a term that a layer gave to add_loss(). Its tensor is the term itself.
inline constexpr const char* kAddedLoss = "add_loss";

const LayerSpec& tracedLayerSpec();

inline bool hasTracedLayers(const Graph& graph) {
    return std::ranges::find(graph.layers, kTracedClass, &Layer::className) != graph.layers.end();
}

}  // namespace mantissa
