#pragma once

// Reads and writes the "data" object of a project file. Paths are relative to `folder`. Each reader throws InputError.

#include "engine/io/json.h"
#include "engine/project/data_spec.h"

namespace mantissa {

DataSpec readData(const JsonCursor& json, const Path& folder);
Config writeData(const DataSpec& data, const Path& folder);

/// Returns the absolute path, or an empty one if the value is missing or empty.
Path readPath(const JsonCursor& json, const Path& folder);
/// Sets `object[key]` unless `path` is empty. The path is relative if it shares more than the root with `folder`.
void writePath(Config& object, const char* key, const Path& path, const Path& folder);

/// Reads an enum value by its name.
template <class Enum, size_t N>
Enum readName(const JsonCursor& json, const Names<Enum, N>& names) {
    const std::string name = json.string();
    return within(json.path(), [&] { return names.parse(name); });
}

}  // namespace mantissa
