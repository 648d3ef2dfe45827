#pragma once

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Keras 2 drops a mask nowhere else.
void loseMasksAtOperations(KerasModel& model);

/// As Keras 3.0 to 3.3 do. Their merging layers neither read a mask nor pass it on.
void loseMasksAtMerges(KerasModel& model);

/// As Keras does from 3.8 on. MultiHeadAttention takes the masks off the very tensors that it is given, unless a cast
/// has copied them, so the layers that run after it find none there.
void loseAttendedMasks(KerasModel& model);

/// Ends or hides each mask where Keras does: at an operator, before a call with initial states, and from 3.16 on after
/// a recurrent layer or TimeDistributed.
void loseMasksAsKerasDoes(KerasModel& model, bool isFrom316);

/// Removes the operations that no output depends on.
void dropUnusedOperations(KerasModel& model);

/// Keras may write every mask of a Functional model down as operations and arguments. This removes those that only say
/// what travels along the edges anyway, so that the graph is the one that its author wrote.
void dropImplicitMasks(KerasModel& model);

}  // namespace mantissa
