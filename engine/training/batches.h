#pragma once

#include <span>

#include "engine/ops/array.h"

namespace mantissa {

struct Batch {
    int64_t rows = 0;
    std::map<std::string, Array> inputs{};   // By input name.
    std::map<std::string, Array> targets{};  // By output name.
    /// What the source knows each row as. Empty where that is its place here.
    std::vector<int64_t> sourceRows{};

    int64_t sourceRow(int64_t place) const { return sourceRows.empty() ? place : sourceRows[place]; }
};

Array selectRows(const Array& array, std::span<const int64_t> rows);
/// The given rows of `all`.
Batch selectRows(const Batch& all, std::span<const int64_t> rows);
Batch sliceRows(const Batch& all, int64_t first, int64_t count);

/// One thread may ask for training batches while another asks for validation batches.
class BatchSource {
public:
    virtual ~BatchSource() = default;

    virtual int64_t stepsPerEpoch() const = 0;
    /// A pure function of the source's seed and of `step`, which counts from 1.
    virtual Batch training(int64_t step) = 0;

    virtual int64_t validationBatches() const = 0;
    virtual Batch validation(int64_t index) const = 0;

    /// One of a batch's source rows, as its user would look for it: "line 12", or a file's name. Any thread may ask.
    virtual std::string describeRow(int64_t row, bool /*heldOut*/) const { return "row " + std::to_string(row); }

    /// What has gone wrong since this was last asked, and did not stop the batches. Any thread may ask.
    virtual std::vector<std::string> takeNotices() { return {}; }
};

}  // namespace mantissa
