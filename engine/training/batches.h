#pragma once

#include <span>

#include "engine/ops/array.h"

namespace mantissa {

struct Batch {
    int64_t rows = 0;
    std::map<std::string, Array> inputs{};   // By input name.
    std::map<std::string, Array> targets{};  // By output name.
    /// The index of each row in the data source. If it is empty, each row has the same index there as here.
    std::vector<int64_t> sourceRows{};
    /// By output name, for the outputs that have any. Each has a weight for each row, or for each of its steps or
    /// pixels.
    std::map<std::string, Array> sampleWeights{};

    int64_t sourceRow(int64_t index) const { return sourceRows.empty() ? index : sourceRows[index]; }
};

Array selectRows(const Array& array, std::span<const int64_t> rows);
Batch selectRows(const Batch& all, std::span<const int64_t> rows);
/// Returns `count` rows from `first` on, or as many as are left.
Batch sliceRows(const Batch& all, int64_t first, int64_t count);
/// Returns a batch of at least so many rows, by repeating its own.
Batch filledTo(Batch batch, int64_t rows);

/// Supplies training and validation batches, as a DataLoader does. One thread may ask for training batches while
/// another asks for validation batches.
class BatchSource {
public:
    virtual ~BatchSource() = default;

    virtual int64_t stepsPerEpoch() const = 0;
    /// Returns the batch of `step`, which counts from 1. It is a pure function of the step and the source's seed.
    virtual Batch training(int64_t step) = 0;

    virtual int64_t validationBatches() const = 0;
    virtual Batch validation(int64_t index) const = 0;

    /// Names a source row as the user would look for it, such as "line 12" or a file's name. Any thread may call it.
    virtual std::string describeRow(int64_t row, bool /*heldOut*/) const { return "row " + std::to_string(row); }

    /// Returns the warnings that have arisen since the last call, none of which stopped the loading. Any thread may
    /// call it.
    virtual std::vector<std::string> takeNotices() { return {}; }
};

}  // namespace mantissa
