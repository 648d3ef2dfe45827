#pragma once

#include "engine/data/dataset.h"

namespace mantissa {

/// Batches from rows in memory. Each epoch sees every row once, and its last batch may be short.
class ArraySource final : public BatchSource {
public:
    ArraySource(Dataset dataset, const Recipe& recipe);

    int64_t stepsPerEpoch() const override { return batchesIn(dataset_.training); }
    Batch training(int64_t step) override;
    int64_t validationBatches() const override { return batchesIn(dataset_.validation); }
    Batch validation(int64_t index) const override;

private:
    int64_t batchesIn(const Batch& all) const { return (all.rows + batchSize_ - 1) / batchSize_; }
    void orderRows(int64_t epoch);

    Dataset dataset_;
    int64_t batchSize_;
    bool shuffle_;
    RandomKey key_;
    int64_t orderedEpoch_ = -1;
    std::vector<int64_t> order_;
};

}  // namespace mantissa
