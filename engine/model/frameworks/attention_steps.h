#pragma once

#include "engine/ops/expression.h"
#include "engine/ops/instruction.h"

namespace mantissa {

/// Emits attention as two batched products around a softmax, and writes the outputs of `op`. The products are stored in
/// the format of op.y. Their scores are scaled, masked and given to `softmaxOf` in the format of `softmaxType`.
void emitAttentionSteps(Program& program, const Sdpa& op, Expr (*softmaxOf)(const Expr&),
                        const TensorType& softmaxType);

}  // namespace mantissa
