#pragma once

// Reads and writes NumPy's .npy and .npz files, and reads data from MNIST's IDX files and from safetensors. Each reader
// throws an InputError that names the file.

#include <optional>

#include "engine/io/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Loads an .npy or IDX file, gzipped or not.
Array loadArray(const Path& path);

/// Loads the arrays of an .npz file, in the archive's order. An array whose name `wanted` rejects is not read at all.
std::vector<NamedArray> loadNpz(const Path& path, const std::function<bool(const std::string&)>& wanted = {});

/// As loadNpz(), but large arrays of floats stay in the file if it is large and not compressed.
std::vector<NamedArray> mapNpz(const Path& path);

/// Whether the path is that of an .npz or a .safetensors file, either of which holds several arrays by name.
bool namesArrayArchive(const Path& path);
/// As loadNpz(), for either kind. A tensor of a .safetensors file that is called "input.NAME" counts as NAME.
std::vector<NamedArray> loadArrayArchive(const Path& path, const std::function<bool(const std::string&)>& wanted = {});
/// Returns the names of the arrays in either kind, in the archive's order, without reading their values.
std::vector<std::string> arrayNamesIn(const Path& path);

/// The header of an .npy or IDX file.
struct ArrayHeader {
    Shape shape;
    std::string dtype;  // NumPy's code, such as "f4".
    bool isBigEndian, isColumnMajor = false;
};

/// Streams an array a few rows at a time, so that it need not fit in memory. An array in column-major (Fortran) order
/// is read whole.
class ArrayReader {
public:
    /// Opens an .npy or IDX file or, given `name`, that array of an archive. One of safetensors is read whole.
    explicit ArrayReader(const Path& path, const std::optional<std::string>& name = {});

    const Shape& shape() const { return header_.shape; }
    /// Reads the next `rows` rows. The array must have that many left.
    Array next(int64_t rows);

private:
    /// The file and the array, as error messages name them.
    std::string context_;
    ReadBytes read_;
    ArrayHeader header_{};
    /// The whole array, if it is not streamed.
    std::optional<Array> whole_;
    int64_t rowsRead_ = 0;
};

/// Writes an uncompressed .npz file, with `comment` as its zip comment. An InputError does not name the file.
void saveNpz(const Path& path, const std::vector<NamedArray>& arrays, const std::string& comment = {});

/// Returns the .npy header for an array of this shape and element type. Its length does not depend on the number of
/// rows, so a writer can fill that in last.
std::string npyHeader(const Shape& shape, const Array::Values& values);
/// Returns a view of the values of an array in memory, as little-endian bytes.
std::string_view rawBytesOf(const Array& array);

}  // namespace mantissa
