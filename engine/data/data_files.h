#pragma once

#include "engine/files/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

using Arrays = std::map<std::string, Array>;

struct DataFiles {
    Arrays rows;
    Arrays heldOut{};  // The test set, where the source brings one.
};

/// Whatever a data path holds, by name. A lone array is "x", and the labels that go with IDX images are "y".
/// Throws an InputError that names the file.
DataFiles loadDataFiles(const Path& path);

}  // namespace mantissa
