#pragma once

// NumPy's .npy and .npz, and IDX. Each function throws an InputError that names the file.

#include "engine/files/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// An .npy or IDX file, gzipped or not.
Array loadArray(const Path& path);

/// In the archive's order. An array that `wanted` turns down is not read at all.
std::vector<NamedArray> loadNpz(const Path& path, const std::function<bool(const std::string&)>& wanted = {});
void saveNpz(const Path& path, const std::vector<NamedArray>& arrays);

}  // namespace mantissa
