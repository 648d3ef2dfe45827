#pragma once

// The collectives that workers call in each step.

#include "engine/diagnostics/findings.h"
#include "engine/distributed/process_group.h"
#include "engine/ops/array.h"

namespace mantissa {

/// A tensor of floats or doubles, of which every worker has its own.
struct AllReduceTensor {
    Array array;
    /// A format that the values fit once they are scaled. If a 16-bit format holds it, they are sent in 16 bits.
    std::optional<Format> narrow{};
};

/// Replaces each tensor by its weighted mean over the workers, with a weight for each rank. Each worker sums one chunk
/// of the values, in the order of the ranks and never in 16 bits. So all get the same bits, and a finite mean never
/// overflows.
void averageOverWorkers(ProcessGroup& workers, std::vector<AllReduceTensor>& tensors,
                        const std::vector<double>& weights, double scale);

/// Returns the cause of the lowest rank that has one.
std::optional<Cause> gatherFirstCause(ProcessGroup& workers, const std::optional<Cause>& own);

}  // namespace mantissa
