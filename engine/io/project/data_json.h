#pragma once

// Paths are relative to `folder`. Each reader throws InputError.

#include "engine/io/json.h"
#include "engine/project/data_spec.h"

namespace mantissa {

DataSpec readData(const JsonPlace& place, const Path& folder);
Config writeData(const DataSpec& data, const Path& folder);

Path readPath(const JsonPlace& place, const Path& folder);
void writePath(Config& object, const char* key, const Path& path, const Path& folder);

template <class Enum, size_t N>
Enum readName(const JsonPlace& place, const Names<Enum, N>& names) {
    const std::string name = place.string();
    return within(place.path(), [&] { return names.parse(name); });
}

}  // namespace mantissa
