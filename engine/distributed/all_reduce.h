#pragma once

// What workers tell each other in a step.

#include "engine/diagnostics/findings.h"
#include "engine/distributed/process_group.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Floats or doubles that every worker has its own of.
struct AllReduceTensor {
    Array array;
    /// A format that the values fit once they are scaled. If 16 bits hold that, they travel in those.
    std::optional<Format> narrow{};
};

/// Replaces each by its mean over the workers, with a weight for each rank. A worker sums one stretch of the values, in
/// the order of the ranks and never in 16 bits, so all get the same bits and a finite mean never overflows.
void averageOverWorkers(ProcessGroup& workers, std::vector<AllReduceTensor>& tensors,
                        const std::vector<double>& weights, double scale);

/// That of the lowest rank that has one.
std::optional<Cause> firstCause(ProcessGroup& workers, const std::optional<Cause>& own);

}  // namespace mantissa
