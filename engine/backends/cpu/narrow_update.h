#pragma once

#include "engine/backends/cpu/float_accessor.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

struct UpdateAccessors {
    FloatAccessor gradient, variable, compensation;
    std::array<FloatAccessor, OptimizerRule::kMaxSlots> slots;
};

/// Sums the threads' counts of lost updates into the operation's tally, if it has one.
inline void storeTally(const Update& op, std::span<const UpdateTally> parts, Addresses at) {
    if (op.tally == kNoTensor) return;
    UpdateTally total;
    for (const UpdateTally& part : parts) total += part;
    *reinterpret_cast<UpdateTally*>(at[op.tally]) = total;
}

/// Returns the kernel for an Update that rounds each of its steps to a narrow format.
Executable makeNarrowUpdate(const Update& op, const UpdateAccessors& accessors);

}  // namespace mantissa::cpu
