#pragma once

#include "engine/model/config_schema.h"
#include "engine/model/graph.h"

namespace mantissa {

/// A layer's config, flattened into plain fields for a FieldForm. An initialiser, or the layer inside a wrapper,
/// becomes a choice of class followed by that class's fields. A regularizer becomes two numbers, its L1 and L2 factors.
struct LayerSettings {
    Fields main;
    /// The initialisers, the regularizers, and the settings that every layer has, such as "trainable".
    Fields learning;
    Config values;
};

/// Flattens a layer's config. Without `includeClassFields`, it gives only the settings that every layer has.
LayerSettings flattenLayerSettings(const Layer& layer, bool includeClassFields);

/// Sets one of the flattened fields on the layer. Throws InputError.
void setLayerSetting(Layer& layer, const std::string& key, const Value& value);

}  // namespace mantissa
