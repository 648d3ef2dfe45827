#pragma once

#include "engine/io/keras/export/layer_config.h"
#include "engine/project/data_spec.h"

namespace mantissa {

/// Says what Keras must be given in place of a table or text. `scalesInput` is whether the model standardises it.
void noteCoding(const DataSpec& data, bool scalesInput, ExportNotes& notes);

}  // namespace mantissa
