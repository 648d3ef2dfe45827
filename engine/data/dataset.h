#pragma once

// Each function throws an InputError that names the file.

#include "engine/data/data_files.h"
#include "engine/diagnostics/value_range.h"
#include "engine/project/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// All the rows that a model trains or is validated on, each set as one large batch.
struct Dataset {
    Batch training;
    Batch validation;
    std::vector<std::string> unused{};  // The names of arrays in the file that play no part.
    std::vector<std::string> notices{};
    std::optional<TableCoding> coding{};
};

/// Loads arrays or a table, finds an array for each of the model's inputs and targets, and checks that they fit it.
Dataset loadDataset(const DataSpec& spec, const Graph& graph, const std::vector<Objective>& objectives);

/// [height, width, channels] of the model's one input, with any sizes that it leaves open. The message names no file.
Shape imageShapeFor(const LoweredModel& model);

struct OpenedData {
    std::unique_ptr<BatchSource> source;
    DataRanges ranges;
    std::vector<std::string> notices;
    std::optional<TableCoding> coding{};  // Of a table.
    // Of text. The batches are for `graph`, which is the project's with its ends grown to fit.
    std::optional<Vocabulary> vocabulary{};
    std::optional<Graph> graph{};
    /// What each class that the model answers with is called, where that is known.
    std::vector<std::string> classes{};
};

/// Any kind of data, ready for the project's model. Without objectives, its batches have no targets.
OpenedData openData(const Project& project, const std::vector<Objective>& objectives, const Cancelled& cancelled = {});

}  // namespace mantissa
