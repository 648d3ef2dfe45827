#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// In UTF-8, with \n for every line break. Throws an InputError, which leaves naming the file to the caller. `advice`
/// ends the one for a file in another encoding.
std::string readText(const Path& path, size_t maxBytes, const char* advice);

/// The same for the file's first so many bytes, whatever is wrong with them. Empty if it cannot be read.
std::string peekText(const Path& path, size_t bytes);

}  // namespace mantissa
