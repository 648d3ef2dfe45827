#pragma once

// How a model's data is coded, as an export keeps it in metadata.json. Keras does not read that file.

#include "engine/io/keras/input_scaling.h"
#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

inline constexpr const char* kCodingKey = "data_coding";

/// All of `data` but where it lies and how it is split. `graph` is the model before `scaling` was inserted.
Config writeKerasCoding(const DataSpec& data, const Graph& graph, const std::optional<InputScaling>& scaling);

/// Reads that back, and takes the scaling layers out of the model again, since the data's coding does their work. If
/// they have been edited, they stay and do it themselves. Throws InputError.
DataSpec takeKerasCoding(const JsonPlace& place, KerasModel& model);

}  // namespace mantissa
