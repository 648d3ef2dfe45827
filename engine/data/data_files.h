#pragma once

#include <set>

#include "engine/files/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

using Arrays = std::map<std::string, Array>;

struct DataFiles {
    Arrays rows;
    Arrays heldOut{};  // The test set, where the source brings one.
    std::vector<std::string> unread{};
};

/// Those of a data path's arrays that have one of these names or a customary one. A lone array is "x", and the labels
/// that go with IDX images are "y". Throws an InputError that names the file.
DataFiles loadDataFiles(const Path& path, const std::set<std::string>& names);

}  // namespace mantissa
