#pragma once

#include <functional>

#include "engine/data/batch_sampler.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Rows that are built on demand, such as overlapping windows, which would be far larger than their source if all were
/// stored.
struct LazyRows {
    int64_t count = 0;
    /// Builds a batch from the rows with these indices.
    std::function<Batch(std::span<const int64_t>)> make{};

    /// Calls `make`, and records the indices in the batch's sourceRows.
    Batch take(std::span<const int64_t> rows) const;
};

/// Serves batches from rows that are built on demand.
class LazyBatchSource final : public BatchSource {
public:
    /// With `stateful`, each row of a batch continues the same row of the previous batch, as stateful RNNs need.
    /// Nothing is shuffled then, and rows that do not fill a batch are dropped.
    LazyBatchSource(LazyRows trainingRows, LazyRows validation, const TrainingConfig& training, bool stateful);

    int64_t stepsPerEpoch() const override { return batchesIn(trainingRows_); }
    Batch training(int64_t step) override;
    int64_t validationBatches() const override { return batchesIn(validation_); }
    Batch validation(int64_t index) const override { return inOrder(validation_, index); }
    std::string describeRow(int64_t row, bool) const override { return fmt::format("example {}", row); }

private:
    int64_t batchesIn(const LazyRows& rows) const;
    Batch inOrder(const LazyRows& rows, int64_t batch) const;

    LazyRows trainingRows_, validation_;
    BatchSampler sampler_;
    bool stateful_;
};

}  // namespace mantissa
