#pragma once

#include <span>

#include "engine/numerics/random.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// Chooses the rows of each step's batch, like PyTorch's BatchSampler. Each epoch sees every row once, and its last
/// batch may be short. The order depends only on the seed and the epoch.
class BatchSampler {
public:
    BatchSampler(int64_t rows, const TrainingConfig& training);

    int64_t batchSize() const { return batchSize_; }
    int64_t batchesIn(int64_t rows) const { return (rows + batchSize_ - 1) / batchSize_; }
    int64_t stepsPerEpoch() const { return batchesIn(std::ssize(permutation_)); }
    /// Returns the rows of `step`, which counts from 1. The span is valid until the next call.
    std::span<const int64_t> rowsOf(int64_t step);

private:
    int64_t batchSize_;
    bool shuffle_;
    RandomKey key_;
    int64_t orderedEpoch_ = -1;
    std::vector<int64_t> permutation_;
};

/// A Fisher-Yates shuffle. It replaces std::shuffle, whose draws differ between standard libraries.
void shuffleRows(std::vector<int64_t>& rows, RandomKey key);

}  // namespace mantissa
