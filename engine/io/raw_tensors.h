#pragma once

// Tensors as plain bytes in a file, which is how PyTorch and safetensors keep them. Each function throws InputError.

#include "engine/io/zip_archive.h"
#include "engine/ops/open_file.h"

namespace mantissa {

/// A part of a file that holds little-endian numbers.
struct RawBytes {
    std::shared_ptr<const OpenFile> file;
    uint64_t offset, size;
    std::function<void()> verify{};  // See FileElements.

    /// Returns an entry of the archive that `file` is. Its CRC is checked when it is first read. A compressed entry is
    /// unpacked into a temporary file, unless it is over `limit` bytes.
    static RawBytes ofEntry(const ZipReader& archive, const std::shared_ptr<const OpenFile>& file,
                            const std::string& name, uint64_t limit);
};

/// Returns the size of an element of a dtype, which is named as in safetensors: "F32", "BF16", "I64" and so on.
size_t bytesOfDtype(const std::string& dtype);
/// Reads a row-major tensor from the start of the bytes. A large one of floats stays in the file. Integers become
/// int32, or doubles if they do not fit.
Array readRawTensor(const RawBytes& bytes, const std::string& dtype, const Shape& shape);
/// Writes the values in a dtype, rounded to the nearest.
void writeRawTensor(const Array& array, const std::string& dtype, const WriteBytes& write);

}  // namespace mantissa
