#pragma once

// Reading and writing whole files as bytes, and checks that they can be read or written.

#include <functional>
#include <span>
#include <string>

#include "engine/support/path.h"

namespace mantissa {

/// A stream to read from. It fills the span unless it ends first, and returns the number of bytes that it wrote there.
using ReadBytes = std::function<size_t(std::span<char>)>;

/// A stream to write to.
using WriteBytes = std::function<void(std::string_view)>;

// Each of these throws an InputError, which leaves naming the file to the caller.

void requireReadableFile(const Path& path);
/// Checks in advance that `path` can be written, so that a long job does not fail at its end.
void requireWritableFile(const Path& path);

/// Opens a file for reading, and decompresses it if it is gzipped.
ReadBytes streamFile(const Path& path);
/// Reads a stream to its end, and refuses one of more than `limit` bytes.
std::string readAll(const ReadBytes& read, size_t limit);

/// Replaces the file atomically, whatever it held. Use OutputFile instead for a file that the user names.
void saveFile(const Path& path, const std::string& bytes);

/// Returns the path's extension in lower case, with its dot.
std::string extensionOf(const Path& path);

}  // namespace mantissa
