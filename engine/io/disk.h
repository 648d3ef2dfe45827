#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/support/path.h"

namespace mantissa {

/// Fills as much of the span as the stream has left, and returns how much that was.
using ReadBytes = std::function<size_t(std::span<char>)>;

using WriteBytes = std::function<void(std::string_view)>;

// Each of these throws an InputError, which leaves naming the file to the caller.

void requireReadableFile(const Path& path);
/// Says in advance what would stop `path` from being written, so that no long job is lost to it.
void requireWritableFile(const Path& path);

/// A file's bytes, unpacked if it is gzipped.
ReadBytes streamFile(const Path& path);
std::string readAll(const ReadBytes& read, size_t limit);

/// Replaces the file whole or not at all, whatever it held. A file that the user names is an OutputFile instead.
void saveFile(const Path& path, const std::string& bytes);

/// In lower case, with its dot.
std::string extensionOf(const Path& path);

}  // namespace mantissa
