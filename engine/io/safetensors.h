#pragma once

// Reads and writes Hugging Face's .safetensors files. An InputError does not name the file.

#include "engine/io/disk.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Returns the tensors in the order of their names. Large ones stay in the file. One whose name `wanted` rejects is not
/// read at all.
std::vector<NamedArray> loadSafetensors(const Path& path, const std::function<bool(const std::string&)>& wanted = {});

struct SafetensorsEntry {
    std::string name;
    std::string dtype;  // Such as "F32".
    const Array* array;
};
/// Its metadata says that Mantissa wrote it.
void writeSafetensors(std::vector<SafetensorsEntry> entries, const WriteBytes& write);

}  // namespace mantissa
