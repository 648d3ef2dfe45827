#pragma once

// What the store needs to know about the disk that it is on.

#include <optional>

#include "engine/io/disk.h"

namespace mantissa {

/// Whether the store's folder is on a file system that is known to be local. WAL is safe only there, because its
/// processes share memory.
bool isOnLocalDisk(const Path& store);

/// Returns why this user cannot write to an existing store, or nothing if they can. Writing needs access to the file,
/// its journal and its folder.
std::optional<std::string> whyReadOnly(const Path& store);
/// Throws an InputError that gives that reason.
void requireWritableStore(const Path& store);

/// Returns a temporary folder on another file system, with room for the store's journal. It is in memory only if the
/// store is too, because the journal has to survive a power cut.
std::optional<Path> spareJournalFolder(const Path& store);

/// Returns the path of a file beside the store, such as `STORE-wal`. Like SQLite, it follows a symbolic link to the
/// store.
Path sideFileOf(const Path& store, const char* suffix);

}  // namespace mantissa
