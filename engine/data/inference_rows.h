#pragma once

#include "engine/project/project.h"
#include "engine/support/cancelled.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Some of the rows that a model is to answer, each with the name that its user knows it by.
struct NamedBatch {
    Batch batch;
    Value::List names;
};

/// Rows that belong together, such as a test set's, and are encoded a batch at a time.
struct RowSet {
    int64_t count = 0;
    /// Those at these places, which follow on from the last. An image that turns out to be damaged is left out, and
    /// added to `notices`.
    std::function<NamedBatch(std::span<const int64_t> rows, std::vector<std::string>& notices)> read{};
};

struct InferenceRows {
    /// What their names are: "line", "row" or "file".
    std::string nameKind;
    std::vector<RowSet> sets{};
    std::vector<std::string> notices{};
    /// For text: the project's graph, with its ends grown to fit.
    std::optional<Graph> graph{};
};

/// Every row of the project's data, held out or not, encoded by its coding if it has one. Throws an InputError that
/// names the file, and so does `read`.
InferenceRows openForInference(const Project& project, const Cancelled& cancelled = {});

}  // namespace mantissa
