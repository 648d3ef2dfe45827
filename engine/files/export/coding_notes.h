#pragma once

#include "engine/files/data_spec.h"
#include "engine/files/export/export_settings.h"

namespace mantissa {

/// Says what Keras must be given in place of a table or text. `scalesInput` is whether the model standardises it.
void noteCoding(const DataSpec& data, bool scalesInput, ExportNotes& notes);

}  // namespace mantissa
