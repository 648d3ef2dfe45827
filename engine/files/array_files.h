#pragma once

// NumPy's .npy and .npz, and IDX. Each function throws an InputError that names the file.

#include "engine/files/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// An .npy or IDX file, gzipped or not.
Array loadArray(const Path& path);

/// In the archive's order.
std::vector<NamedArray> loadNpz(const Path& path);
void saveNpz(const Path& path, const std::vector<NamedArray>& arrays);

}  // namespace mantissa
