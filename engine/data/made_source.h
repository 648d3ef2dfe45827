#pragma once

#include <functional>

#include "engine/data/row_order.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Rows that are put together when they are asked for, since all of them at once would dwarf their source.
struct MadeRows {
    int64_t count = 0;
    std::function<Batch(std::span<const int64_t>)> make{};

    /// They keep their numbers.
    Batch take(std::span<const int64_t> rows) const;
};

class MadeSource final : public BatchSource {
public:
    /// With `continued`, each row of a batch follows on from that row of the batch before, as stateful layers need.
    /// Nothing is shuffled then, and rows that do not fill a batch are left out.
    MadeSource(MadeRows trainingRows, MadeRows validation, const TrainingConfig& training, bool continued);

    int64_t stepsPerEpoch() const override { return batchesIn(trainingRows_); }
    Batch training(int64_t step) override;
    int64_t validationBatches() const override { return batchesIn(validation_); }
    Batch validation(int64_t index) const override { return inOrder(validation_, index); }
    std::string describeRow(int64_t row, bool) const override { return fmt::format("example {}", row); }

private:
    int64_t batchesIn(const MadeRows& rows) const;
    Batch inOrder(const MadeRows& rows, int64_t batch) const;

    MadeRows trainingRows_, validation_;
    RowOrder order_;
    bool continued_;
};

}  // namespace mantissa
