#pragma once

#include "engine/ops/tensor.h"

namespace mantissa {

/// Counts the updates that rounding swallows.
struct UpdateTally {
    double attempted = 0;  // Elements whose update was not zero.
    double lost = 0;       // Those of them that stayed as they were.

    static TensorType type() { return TensorType::hostScalars(sizeof(UpdateTally) / sizeof(double)); }

    MANTISSA_PORTABLE UpdateTally& operator+=(const UpdateTally& other) {
        attempted += other.attempted;
        lost += other.lost;
        return *this;
    }
};

}  // namespace mantissa
