#pragma once

#include "engine/files/keras/keras_graph.h"

namespace mantissa {

/// Keras has no PositionEmbedding, so an export counts the steps with operations and looks the counts up in an
/// Embedding. This makes that one layer again.
void recognisePositionEmbeddings(KerasModel& model);

}  // namespace mantissa
