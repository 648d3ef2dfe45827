#pragma once

// Mantissa passes a mask along every edge that it can, while each release of Keras drops masks in places of its own.
// These functions edit an imported model so that it masks as the release that saved it did.

#include "engine/io/keras/import/imported_model.h"

namespace mantissa {

/// Ends each mask at a keras.ops call, which is the only place where Keras 2 drops one.
void endMasksAtOperations(KerasModel& model);

/// Ends each mask at a merging layer. In Keras 3.0 to 3.3 those layers neither read a mask nor pass it on.
void endMasksAtMerges(KerasModel& model);

/// From Keras 3.8 on, MultiHeadAttention removes the masks from the very tensors that it is given, unless a cast has
/// copied them. This hides those masks from the layers that run after it.
void endMasksAfterAttention(KerasModel& model);

/// Applies the rules of every Keras 3. A mask ends at a keras.ops call, and a call with initial states ignores it. From
/// 3.16 on it also ends after a recurrent layer or a TimeDistributed.
void applyKeras3MaskRules(KerasModel& model, bool isFrom316);

/// Keras may save every mask of a Functional model as explicit operations and call arguments. This removes those that
/// only repeat what Mantissa propagates anyway, which leaves the graph that its author wrote.
void dropImplicitMasks(KerasModel& model);

}  // namespace mantissa
