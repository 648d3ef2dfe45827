#pragma once

// Describes a data set without reference to a model: its task, shapes, ranges and a few samples.

#include "engine/data/array_loader.h"
#include "engine/diagnostics/value_range.h"

namespace mantissa {

/// The summary of a table's column, or of an archive's array.
struct ColumnSummary {
    enum class Role { Unused, Feature, Target, Validation, SampleWeights };

    std::string name;
    /// The content in words, such as "3 categories: a, b, c", or the error if there is one.
    std::string description;
    Role role = Role::Unused;
    int64_t missing = 0;
    bool hasError = false;
};

/// A description of a data set, independent of any model.
struct DataSummary {
    /// The spec as given, plus any target or input array that had to be guessed.
    DataSpec spec;
    DataKind kind = DataKind::ArrayFiles;
    /// Why the data cannot be used, or empty. If it is set, only `columns` and `cells` are meaningful, and they may be
    /// empty.
    std::string problem{};
    std::vector<std::string> notices{};
    std::vector<ColumnSummary> columns{};

    int64_t trainingRows = 0;
    int64_t validationRows = 0;
    DataTask task = DataTask::Auto;  // The given or the inferred task.
    /// The shape of one input, without the batch axis.
    Shape sample{};
    ValueRange inputs{};
    /// The range of each feature, if a sample is a short vector.
    std::vector<ValueRange> features{};
    /// The shape of one target. For classification it is empty, unless the targets are one-hot.
    Shape target{};
    ValueRange targets{};
    std::optional<ValueRange> sampleWeights{};
    std::vector<std::string> classes{};
    /// For text: the vocabulary of a model that masks nothing. Plain text counts a row for each character.
    Vocabulary vocabulary{};

    /// A preview: either a row of headings and the first rows, or images [N, height, width, channels] with captions.
    std::vector<std::vector<std::string>> cells{};
    Array images{};
    std::vector<std::string> captions{};
    /// The x, y and target of some rows, for a scatter plot, if a sample is a point in a plane.
    std::vector<std::array<double, 3>> points{};

    /// The arrays that feed a model which takes its inputs by name. If there are any, no task or target is guessed.
    std::vector<std::string> namedInputs{};

    bool holdsImages() const { return images.rows() > 0; }
};

/// Reads and describes the data. An InputError is reported in `problem`, and never thrown.
DataSummary summarizeData(const DataSpec& spec, const Cancelled& cancelled = {});

/// Describes an archive as the data of a model with these inputs. Returns nothing unless it has an array for each.
std::optional<DataSummary> summarizeNamedInputs(const DataSpec& spec, const std::vector<std::string>& inputs);

}  // namespace mantissa
