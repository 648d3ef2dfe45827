#pragma once

#include <optional>

#include "engine/io/disk.h"

namespace mantissa::sqlite {

/// The name of SQLite's own file layer (VFS), extended for disks that are read-only or full. A database's URI may add:
///
/// - `no_side_files=1`: a missing `-wal` file reads as empty, and is not created.
/// - `shared_lock_only=1`: no lock beyond SHARED is taken. A read-only connection can then use exclusive locking mode,
///   which is the only way for SQLite to read a `-wal` file without a `-shm` file.
/// - `journal_folder=FOLDER`: the `-wal` or `-journal` file moves there, and a symbolic link takes its place.
///
/// Every connection follows such a link, so a process that is killed with its journal moved loses nothing.
const char* storeVfs();

/// The file that this `-wal` or `-journal` was moved to, if it was.
std::optional<Path> movedJournal(const Path& journal);

}  // namespace mantissa::sqlite
