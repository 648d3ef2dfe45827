#pragma once

// Splits a data set's rows into a training set and a validation set.

#include "engine/training/batches.h"

namespace mantissa {

struct RowSplit {
    std::vector<int64_t> training;
    std::vector<int64_t> validation;
};

/// Returns how many rows are left for training once this fraction is held out. Throws InputError if that is all or
/// none of them.
int64_t trainingRowCount(int64_t rows, double fraction);

/// Holds out a random fraction of the rows, for sources that tend to be sorted by class. The choice is the same under
/// every training seed, and both sets are in ascending order.
RowSplit splitAtRandom(std::vector<int64_t> rows, double fraction);

/// Whether the rows are sorted by a target, or grouped by class, so that those from `firstHeldOut` on would be a biased
/// validation set.
bool isOrderedByTarget(const Batch& rows, int64_t firstHeldOut);

}  // namespace mantissa
