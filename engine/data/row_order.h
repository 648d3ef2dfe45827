#pragma once

#include <span>

#include "engine/numerics/random.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// The rows of each step's batch. Each epoch sees every row once, and its last batch may be short.
class RowOrder {
public:
    RowOrder(int64_t rows, const TrainingConfig& training);

    int64_t batchSize() const { return batchSize_; }
    int64_t batchesIn(int64_t rows) const { return (rows + batchSize_ - 1) / batchSize_; }
    int64_t stepsPerEpoch() const { return batchesIn(std::ssize(order_)); }
    /// Lasts until the next call. `step` counts from 1.
    std::span<const int64_t> rowsOf(int64_t step);

private:
    int64_t batchSize_;
    bool shuffle_;
    RandomKey key_;
    int64_t orderedEpoch_ = -1;
    std::vector<int64_t> order_;
};

struct RowSplit {
    std::vector<int64_t> training;
    std::vector<int64_t> validation;
};

/// How many of so many rows still train once a share is held out. Throws InputError if that is all or none.
int64_t rowsKept(int64_t rows, double share);

/// For sources that tend to be sorted by class. The choice is the same under every seed, and both sets keep their
/// order.
RowSplit splitAtRandom(std::vector<int64_t> rows, double share);

}  // namespace mantissa
