#pragma once

// What an export writes in place of a layer that Keras lacks, made that layer again.

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Keras has no PositionEmbedding, so an export counts the steps with operations and looks the counts up in an
/// Embedding.
void recognisePositionEmbeddings(KerasModel& model);

/// Ends the name of the layer that an export puts after a RandomCrop, to crop at inference.
inline constexpr const char* kInferenceCropSuffix = "_at_inference";

/// Also gives a RandomCrop what it did at inference up to Keras 3.5.
void recogniseInferenceCrops(KerasModel& model, KerasVersion version);

}  // namespace mantissa
