#pragma once

#include "engine/io/keras/conversion_notes.h"
#include "engine/project/data_spec.h"

namespace mantissa {

/// Adds notes on how to preprocess a table or a text for the exported model. `scalesInput` is whether the model
/// standardises its input itself.
void notePreprocessing(const DataSpec& data, bool scalesInput, ConversionNotes& notes);

}  // namespace mantissa
