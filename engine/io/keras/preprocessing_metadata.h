#pragma once

// An export stores the fitted preprocessing of the model's data (column means, categories, vocabulary) under a key of
// metadata.json that Keras ignores, and an import restores it.

#include "engine/io/json.h"
#include "engine/io/keras/input_scaling.h"

namespace mantissa {

inline constexpr const char* kPreprocessingKey = "data_coding";

/// Serialises `data` without its paths and its validation split. `graph` is the model before `scaling` was inserted.
Config writePreprocessingMetadata(const DataSpec& data, const Graph& graph, const std::optional<InputScaling>& scaling);

/// Reads the metadata back, and removes the scaling layers from `graph`, since the preprocessing does their work.
/// Scaling layers that have been edited since the export stay, and standardisation is turned off instead. Throws
/// InputError.
DataSpec takePreprocessingMetadata(const JsonCursor& metadata, Graph& graph);

}  // namespace mantissa
