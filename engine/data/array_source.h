#pragma once

#include "engine/data/batch_sampler.h"
#include "engine/data/dataset.h"

namespace mantissa {

/// Serves batches from a data set that is held in memory.
class ArraySource final : public BatchSource {
public:
    ArraySource(Dataset dataset, const TrainingConfig& training)
        : dataset_(std::move(dataset)), sampler_(dataset_.training.rows, training) {}

    int64_t stepsPerEpoch() const override { return sampler_.stepsPerEpoch(); }
    Batch training(int64_t step) override { return selectRows(dataset_.training, sampler_.rowsOf(step)); }
    int64_t validationBatches() const override { return sampler_.batchesIn(dataset_.validation.rows); }
    Batch validation(int64_t index) const override {
        return sliceRows(dataset_.validation, index * sampler_.batchSize(), sampler_.batchSize());
    }
    std::string describeRow(int64_t row, bool heldOut) const override {
        const bool byLine =
            dataset_.tablePreprocessing && !(heldOut ? dataset_.validation : dataset_.training).sourceRows.empty();
        return byLine ? fmt::format("line {}", row) : BatchSource::describeRow(row, heldOut);
    }

private:
    Dataset dataset_;
    BatchSampler sampler_;
};

}  // namespace mantissa
