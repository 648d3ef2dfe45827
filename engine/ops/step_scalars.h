#pragma once

#include "engine/ops/tensor.h"

namespace mantissa {

/// The values that change from step to step. They live in a tensor of figures, so that programs hold none of them.
struct StepScalars {
    double lossScale = 1;
    double learningRate = 0;
    double iteration = 0;  // Updates so far.
    double step = 0;       // Batches so far, this one included.
    double firstRow = 0;   // Of this share of the whole batch.

    static TensorType type() { return TensorType::hostScalars(sizeof(StepScalars) / sizeof(double)); }
};

}  // namespace mantissa
