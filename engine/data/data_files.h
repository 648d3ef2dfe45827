#pragma once

#include <set>

#include "engine/data/row_order.h"
#include "engine/io/array_files.h"
#include "engine/project/data_spec.h"
#include "engine/support/cancelled.h"

namespace mantissa {

using Arrays = std::map<std::string, Array>;

enum class DataKind { ArrayFiles, Table, Images, Text };

/// By the task, the path's name, or what the file or folder holds.
DataKind kindOf(const DataSpec& spec);

struct DataFiles {
    Arrays rows;
    Arrays heldOut{};  // The test set, where the source brings one.
    std::vector<std::string> unread{};
    /// Where "y" holds indices into these.
    std::vector<std::string> classes{};
    std::vector<std::string> notices{};
    std::optional<TableCoding> coding{};  // Of a table.
    /// A table's line for each row, and for each that is held out of the same file.
    std::vector<int64_t> lines{}, heldOutLines{};
};

/// Those of a source's arrays that have one of these names or a customary one. A lone array or the feature that `spec`
/// names is "x", and its target or the labels that go with IDX images are "y". Throws an InputError that names the
/// file.
DataFiles loadDataFiles(const DataSpec& spec, const std::set<std::string>& names);

/// Inputs that go together, such as a test set's.
struct InputSet {
    std::string name;
    std::map<std::string, ArrayReader> arrays{};
    std::vector<std::string> unread{};
};

/// For inference: the inputs of a file's training set, and of any validation and test sets. `inputs` are the model's.
std::vector<InputSet> openInputSets(const DataSpec& spec, const std::vector<std::string>& inputs);

/// Those that loadDataFiles() reads for an IDX or .npy file, or a folder of IDX files.
std::vector<Path> arrayFilesAt(const Path& path);

}  // namespace mantissa
