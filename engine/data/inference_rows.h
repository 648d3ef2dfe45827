#pragma once

#include "engine/project/project.h"
#include "engine/support/cancelled.h"
#include "engine/training/batches.h"

namespace mantissa {

/// A batch of inputs for prediction, with the name that identifies each row to the user.
struct NamedBatch {
    Batch batch;
    Value::List names;
};

/// Rows that belong together, such as a test set's, and are encoded a batch at a time.
struct RowSet {
    int64_t count = 0;
    /// Reads the rows with these indices, which must continue from the previous call. An image that turns out to be
    /// damaged is left out, and reported in `notices`.
    std::function<NamedBatch(std::span<const int64_t> rows, std::vector<std::string>& notices)> read{};
};

struct InferenceRows {
    /// What the rows' names are: "line", "row" or "file".
    std::string nameKind;
    std::vector<RowSet> sets{};
    std::vector<std::string> notices{};
    /// For text: the project's graph, with its inputs and output resized for the vocabulary.
    std::optional<Graph> graph{};
};

/// Opens every row of the project's data, held out or not, under its fitted preprocessing if it has any. This and
/// `read` throw an InputError that names the file.
InferenceRows openForInference(const Project& project, const Cancelled& cancelled = {});

}  // namespace mantissa
