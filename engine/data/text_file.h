#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Reads a text file, and returns it as UTF-8 with \n for every line break. Throws an InputError, which leaves naming
/// the file to the caller. `advice` ends the message for a file in an unknown encoding.
std::string readText(const Path& path, size_t maxBytes, const char* advice);

/// Reads the file's first `bytes` bytes in the same way, but ignores encoding errors. The result is empty if the file
/// cannot be read.
std::string peekText(const Path& path, size_t bytes);

}  // namespace mantissa
