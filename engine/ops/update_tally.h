#pragma once

#include "engine/ops/tensor.h"

namespace mantissa {

/// Counts the weight updates that are lost because they are too small to survive rounding.
struct UpdateTally {
    double attempted = 0;  // Elements whose update was not zero.
    double lost = 0;       // Attempted updates that left the element unchanged.

    static TensorType type() { return TensorType::hostScalars(sizeof(UpdateTally) / sizeof(double)); }

    MANTISSA_PORTABLE UpdateTally& operator+=(const UpdateTally& other) {
        attempted += other.attempted;
        lost += other.lost;
        return *this;
    }
};

}  // namespace mantissa
