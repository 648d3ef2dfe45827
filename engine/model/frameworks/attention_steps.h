#pragma once

#include "engine/ops/expression.h"
#include "engine/ops/instruction.h"

namespace mantissa {

/// Emits attention as two batched products around a softmax, and writes the outputs of `op`. The products are stored in
/// the format of op.y. Their scores are scaled, masked and given to `softmaxOf` in the format of `softmaxType`.
/// If a recipe is to quantize the products, the scores are in that format from the start, as in a fused kernel.
void emitAttentionSteps(Program& program, const Sdpa& op, Expr (*softmaxOf)(const Expr&), const TensorType& softmaxType,
                        bool isQuantizable = false);

}  // namespace mantissa
