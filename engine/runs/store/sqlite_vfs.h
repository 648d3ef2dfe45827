#pragma once

#include <optional>

#include "engine/io/disk.h"

namespace mantissa::sqlite {

/// Returns the name of a file layer (VFS) that extends SQLite's own for read-only and full disks. A URI may add:
///
/// - `no_side_files=1`: a missing `-wal` file reads as empty, and is not created.
/// - `shared_lock_only=1`: no lock beyond SHARED is taken. A read-only connection can then use exclusive locking mode,
///   which is the only way for SQLite to read a `-wal` file without a `-shm` file.
/// - `journal_folder=FOLDER`: the `-wal` or `-journal` file moves there, and a symbolic link takes its place.
///
/// Every connection follows such a link, so a process that is killed with its journal moved loses nothing.
const char* storeVfs();

/// Returns the file that this `-wal` or `-journal` file was moved to, or nothing if it was not moved.
std::optional<Path> movedJournal(const Path& journal);

}  // namespace mantissa::sqlite
