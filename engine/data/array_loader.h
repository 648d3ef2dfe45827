#pragma once

// Loads a data set's arrays from .npz, .npy and IDX files, or generates a synthetic one.

#include <set>

#include "engine/data/batch_sampler.h"
#include "engine/data/data_kind.h"
#include "engine/data/validation_split.h"
#include "engine/io/array_files.h"
#include "engine/project/data_spec.h"
#include "engine/support/cancelled.h"

namespace mantissa {

using Arrays = std::map<std::string, Array>;

/// The name of the array that weights every loss. "OUTPUT_sample_weight" weights one.
inline constexpr const char* kSampleWeight = "sample_weight";

/// The arrays of a data source, by name, before they are bound to a model's inputs and targets.
struct LoadedArrays {
    Arrays rows;
    /// The validation or test set, if the source has one.
    Arrays heldOut{};
    /// The names of the arrays in the file that were not loaded.
    std::vector<std::string> unread{};
    /// The class names, if "y" holds class indices.
    std::vector<std::string> classes{};
    std::vector<std::string> notices{};
    /// The fitted preprocessing, if the source is a table.
    std::optional<TablePreprocessing> tablePreprocessing{};
    /// For a table: the line number of each training row, and of each held-out row that comes from the same file.
    std::vector<int64_t> lines{}, heldOutLines{};
};

/// Loads the arrays that have one of these names or a customary one, such as "x_train". A lone array, or the feature
/// that `spec` names, becomes "x". The spec's target, or the labels beside IDX images, becomes "y". Throws an
/// InputError that names the file.
LoadedArrays loadSourceArrays(const DataSpec& spec, const std::set<std::string>& names);

/// Whether an array's name marks it as sample weights: "sample_weight", with "_train", "_val" or "_test" after it, or
/// with an output's name before it.
bool namesSampleWeights(const std::string& name);

/// Streaming readers for input arrays that belong together, such as a test set's.
struct InputSet {
    std::string name;
    std::map<std::string, ArrayReader> arrays{};
    std::vector<std::string> unread{};
};

/// Opens the inputs of a file's training set, and of any validation and test sets, for inference. `inputs` are the
/// names of the model's inputs.
std::vector<InputSet> openInputSets(const DataSpec& spec, const std::vector<std::string>& inputs);

/// Returns the files that loadSourceArrays() reads for an IDX or .npy file, or for a folder of IDX files.
std::vector<Path> arrayFilesAt(const Path& path);

/// Whether the folder holds training images under MNIST's file name.
bool isIdxFolder(const Path& folder);

}  // namespace mantissa
