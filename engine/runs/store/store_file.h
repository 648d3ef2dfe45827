#pragma once

#include "engine/runs/store/sqlite.h"

namespace mantissa {

/// The connection to a store's SQLite file, on whatever disk that is: local, networked, read-only or full.
class StoreFile {
public:
    enum class Access { Existing, CreateIfMissing };

    /// An older store is upgraded. Another program's database, and one from a newer Mantissa, are refused and left
    /// untouched. An Existing store opens even on a disk that is read-only or full, and only its writes are refused.
    StoreFile(const Path& path, Access access);

    const Path& path() const { return database_.path(); }
    /// Returns the connection, for reading.
    sqlite::Database& database() { return database_; }
    /// Returns the connection, for writing. A store that could only be read is opened again, which throws if it still
    /// cannot be written.
    sqlite::Database& writable();

    /// Runs `work` with the store's journal in that folder, and with all other connections locked out.
    void withJournalIn(const Path& folder, const std::function<void()>& work);
    /// Moves what the `-wal` file holds into the store, if the disk has room, so that it is reused from its start.
    void tryFlushWal();
    /// Gives the free pages back to the disk.
    void shrink();

private:
    /// Replaces the connection with one for writing, from `open`. If that throws, the store is opened as Existing
    /// again.
    void reopen(const std::function<sqlite::Database(const Path&)>& open);

    sqlite::Database database_;
    bool isReadOnly_ = false;
};

/// Runs `work`, and returns false if it failed because the disk is full.
bool fitsOnDisk(const std::function<void()>& work);

}  // namespace mantissa
