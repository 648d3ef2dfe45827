#pragma once

#include <functional>

#include "engine/backends/cpu/gemm/operand.h"

namespace mantissa::cpu {

/// The tiles that suit these two.
const MicroKernel& tilerFor(const GemmOperand& left, const GemmOperand& right);

/// A long sum is taken in chunks of so many steps, which keeps its operands in the cache and its error small.
int64_t chunkOf(int64_t steps);

/// A product of two matrices on all threads, which hands over each part of its result while that is in the cache.
class Gemm {
public:
    struct Job {
        const std::byte *left, *right;
        const float* bias;  // Optional.
        /// Where the sums are left. If it is null they are only handed over.
        float* result;
        /// Optional. It may change the sums.
        std::function<void(Range rows, Range columns, Rows<float> sums)> finish;
        /// Where the result ends up, so that it can be fetched in time.
        Upcoming destination{};
    };

    Gemm(const GemmOperand& left, const GemmOperand& right);

    void run(const Job& job) const;

private:
    struct Share {
        Range rows, steps, columns;
    };
    class Worker;

    void divideAmong(int64_t threads);
    void addUp(const Job& job, float* partialSums) const;

    GemmOperand left_, right_;
    const MicroKernel* tiler_;
    int64_t sumParts_ = 1;
    std::vector<Share> shares_;  // The parts of the sum vary fastest.
};

}  // namespace mantissa::cpu
