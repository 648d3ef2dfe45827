#pragma once

// An export writes substitutes for what Keras lacks. These functions turn them back into the original layers.

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Keras has no PositionEmbedding, so an export numbers the steps with keras.ops and looks the numbers up in an
/// Embedding.
void restorePositionEmbeddings(KerasModel& model);

/// Keras's RandomCrop does not crop at inference, so an export adds a layer that does. This folds that layer back into
/// the RandomCrop. It also gives a RandomCrop of Keras 3.5 or earlier the behaviour that it had at inference.
void restoreRandomCrops(KerasModel& model, KerasVersion version);

}  // namespace mantissa
