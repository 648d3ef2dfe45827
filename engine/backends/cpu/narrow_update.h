#pragma once

#include "engine/backends/cpu/float_accessor.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

struct UpdateAccessors {
    FloatAccessor gradient, variable, compensation;
    std::array<FloatAccessor, OptimizerRule::kMaxSlots> slots;
};

/// Returns the kernel for an Update that rounds each of its steps to a narrow format.
Executable makeNarrowUpdate(const Update& op, const UpdateAccessors& accessors);

}  // namespace mantissa::cpu
