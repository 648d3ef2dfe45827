#pragma once

// Opens any kind of data as batches for a model. Each function throws an InputError that names the file.

#include "engine/data/array_loader.h"
#include "engine/diagnostics/value_range.h"
#include "engine/project/project.h"
#include "engine/training/batches.h"

namespace mantissa {

/// All the rows that a model trains or is validated on, each set as one large batch.
struct Dataset {
    Batch training;
    Batch validation;
    /// The names of the arrays in the file that the model does not use.
    std::vector<std::string> unused{};
    std::vector<std::string> notices{};
    std::optional<TablePreprocessing> tablePreprocessing{};
};

/// Loads arrays or a table, finds an array for each of the model's inputs and targets, and checks that they fit it.
Dataset loadDataset(const DataSpec& spec, const Graph& graph, const std::vector<Objective>& objectives);

/// Returns [height, width, channels] of the model's single input, with kDynamicSize for dynamic sizes. The message of
/// an InputError names no file.
Shape imageShapeFor(const LoweredModel& model);

/// A source of batches for one model, with the preprocessing that was fitted to make them.
struct OpenedData {
    std::unique_ptr<BatchSource> source;
    DataRanges ranges;
    std::vector<std::string> notices;
    std::optional<TablePreprocessing> tablePreprocessing{};  // Set for a table.
    // These two are set for text. The batches are for `graph`, which is the project's graph with its inputs and output
    // resized for the vocabulary.
    std::optional<Vocabulary> vocabulary{};
    std::optional<Graph> graph{};
    /// The name of each class that the model predicts, if those are known.
    std::vector<std::string> classes{};
};

/// Opens the project's data, of any kind, for its model. Without objectives, the batches have no targets.
OpenedData openData(const Project& project, const std::vector<Objective>& objectives, const Cancelled& cancelled = {});

}  // namespace mantissa
