#pragma once

#include "engine/ops/tensor.h"

namespace mantissa {

/// The values that change from step to step. They are passed in a tensor of host scalars, so that one compiled program
/// serves every step.
struct StepScalars {
    double lossScale = 1;
    double learningRate = 0;
    double iteration = 0;  // Updates so far.
    double step = 0;       // Batches so far, this one included.
    double firstRow = 0;   // The index of this replica's first row in the global batch.

    static TensorType type() { return TensorType::hostScalars(sizeof(StepScalars) / sizeof(double)); }
};

}  // namespace mantissa
