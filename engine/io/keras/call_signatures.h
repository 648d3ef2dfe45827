#pragma once

// Which arguments a layer's call() takes in Keras. Import and export must agree on these.

#include "engine/model/catalogue.h"

namespace mantissa {

/// Returns true for the recurrent layers and Bidirectional, and false for a class that the catalogue lacks.
inline bool takesInitialState(const std::string& className) {
    const LayerSpec* const spec = findLayerSpec(className);
    return spec != nullptr && spec->hasPort(kStatePort);
}

/// Returns whether the layer is called as layer([query, value], mask=[query_mask, value_mask]), as Attention is.
/// MultiHeadAttention takes each of these as an argument of its own.
inline bool takesMaskList(const LayerSpec& spec) {
    return spec.hasPort("query_mask") && !spec.has(LayerTrait::ProjectedAttention);
}

}  // namespace mantissa
