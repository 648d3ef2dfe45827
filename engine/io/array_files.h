#pragma once

// NumPy's .npy and .npz, and IDX. Each function throws an InputError that names the file.

#include <optional>

#include "engine/io/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// An .npy or IDX file, gzipped or not.
Array loadArray(const Path& path);

/// In the archive's order. An array that `wanted` turns down is not read at all.
std::vector<NamedArray> loadNpz(const Path& path, const std::function<bool(const std::string&)>& wanted = {});
/// What comes before an array's values in its file.
struct ArrayHeader {
    Shape shape;
    std::string type;  // NumPy's code, such as "f4".
    bool isBigEndian, isColumnMajor = false;
};

/// Reads an array some rows at a time, so that its length costs no memory. One in column-major order is read whole.
class ArrayReader {
public:
    /// An .npy or IDX file, or with `name` that array of an .npz file.
    explicit ArrayReader(const Path& path, const std::optional<std::string>& name = {});

    const Shape& shape() const { return header_.shape; }
    /// The next so many rows, which it must have.
    Array next(int64_t rows);

private:
    std::string place_;
    ReadBytes read_;
    ArrayHeader header_{};
    std::optional<Array> whole_;
    int64_t rowsRead_ = 0;
};

/// Leaves naming the file to the caller.
void saveNpz(const Path& path, const std::vector<NamedArray>& arrays, const std::string& comment = {});

/// What comes before the values in an .npy file of such an array. Its length does not depend on the number of rows.
std::string npyHeader(const Shape& shape, const Array::Values& values);
/// The values as they lie in memory.
std::string_view rawBytesOf(const Array& array);

}  // namespace mantissa
