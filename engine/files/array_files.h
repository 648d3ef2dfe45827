#pragma once

// NumPy's .npy and .npz, and IDX. Each function throws an InputError that names the file.

#include "engine/files/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// An .npy or IDX file, gzipped or not.
Array loadArray(const Path& path);

/// In the archive's order. An array that `wanted` turns down is not read at all.
std::vector<NamedArray> loadNpz(const Path& path, const std::function<bool(const std::string&)>& wanted = {});
/// Leaves naming the file to the caller.
void saveNpz(const Path& path, const std::vector<NamedArray>& arrays, const std::string& comment = {});

/// What comes before the values in an .npy file of such an array. Its length does not depend on the number of rows.
std::string npyHeader(const Shape& shape, const Array::Values& values);
/// The values as they lie in memory.
std::string_view rawBytesOf(const Array& array);

}  // namespace mantissa
