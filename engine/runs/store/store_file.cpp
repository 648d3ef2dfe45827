#include "engine/runs/store/store_file.h"

#include <QRandomGenerator>
#include <QTemporaryDir>
#include <thread>

#include "engine/runs/store/file_system.h"
#include "engine/runs/store/run_lock.h"
#include "engine/runs/store/schema.h"
#include "engine/runs/store/sqlite_vfs.h"

namespace mantissa {
namespace {

using sqlite::Database;

/// Repeats `work` until it gets its lock or the time is up. A change of journal mode needs this, because it fails at
/// once while another connection has the store open.
void retryWhileBusy(std::chrono::milliseconds timeout, const std::function<void()>& work) {
    for (const auto deadline = std::chrono::steady_clock::now() + timeout;;) {
        try {
            return work();
        } catch (const sqlite::Busy&) {
            if (std::chrono::steady_clock::now() > deadline) throw;
            // The pause is random, so that two processes do not keep getting in each other's way.
            std::this_thread::sleep_for(std::chrono::milliseconds(QRandomGenerator::global()->bounded(5, 50)));
        }
    }
}

/// Switches to a rollback journal. Exclusive locking mode reads a `-wal` file without shared memory, so this is safe on
/// a network too.
void leaveWalMode(const Path& path, bool create, std::chrono::milliseconds timeout) {
    retryWhileBusy(timeout, [&] {
        Database database(path, create);
        database.setBusyTimeout({});
        database.execute("PRAGMA locking_mode = EXCLUSIVE");
        readStoreVersion(database, create);
        database.execute("PRAGMA journal_mode = DELETE");
    });
}

void configure(Database& database) {
    // A power cut can harm a database with a rollback journal, unless synchronous is FULL. secure_delete would write
    // each checkpoint twice, and need room on a disk that is full.
    database.execute(database.isInWalMode() ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL");
    database.execute("PRAGMA foreign_keys = ON; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 16777216");
}

/// An older Mantissa could not write to a store that had been upgraded, so its run would fail.
void requireNoOlderWriter(Database& database, bool mayBeEmpty) {
    if (const int64_t version = readStoreVersion(database, mayBeEmpty); version == 0 || version == kStoreVersion)
        return;
    for (sqlite::Statement row = database.prepare("SELECT id FROM runs WHERE status = 'running'"); row.next();) {
        if (!RunLock::isLocked(database.path(), row.integer(0))) continue;
        refuse(Remedy::ChooseStore,
               "{}: an older Mantissa is still training run {} in this store. Wait for it, or use another file.",
               database.path().string(), row.integer(0));
    }
}

Database openToWrite(const Path& path, bool create, std::chrono::milliseconds timeout = sqlite::kBusyTimeout) {
    requireWritableStore(path);
    const bool isLocal = isOnLocalDisk(path);
    if (!isLocal) leaveWalMode(path, create, timeout);
    Database database(path, create);
    requireNoOlderWriter(database, create);
    upgradeStore(database, create);
    if (create && isLocal) retryWhileBusy(timeout, [&] { database.execute("PRAGMA journal_mode = WAL"); });
    configure(database);
    return database;
}

/// Returns a temporary copy of a store whose writer was killed, with the unfinished transaction rolled back. To roll
/// back the store itself would need write access.
Database rolledBackCopyOf(const Path& path) {
    const QTemporaryDir folder;
    const Path copy = Path(QFile::encodeName(folder.path()).toStdString()) / "store";
    for (const char* suffix : {"-journal", ""}) {
        std::error_code error;
        const Path to = sideFileOf(copy, suffix);
        if (!folder.isValid() || !std::filesystem::copy_file(sideFileOf(path, suffix), to, error))
            refuse("{}: a write to the store was cut off, and no temporary copy could be made to undo it.",
                   path.string());
        std::filesystem::permissions(to, std::filesystem::perms::owner_write, std::filesystem::perm_options::add);
    }
    return Database(copy, false).temporaryCopy(path);
}

/// Opens the store without changing or creating anything on its disk. An older format is migrated in a temporary copy.
Database openToRead(const Path& path) {
    const auto open = [&] {
        try {
            // Another user may be training into it. Its `-shm` file then keeps the two in step.
            return Database::readOnly(path, whyReadOnly(path).has_value() && isOnLocalDisk(path));
        } catch (const sqlite::NeedsRollback&) {
            return rolledBackCopyOf(path);
        }
    };
    Database database = open();
    if (readStoreVersion(database, false) == kStoreVersion) return database;
    Database copy = database.temporaryCopy(path);
    upgradeStore(copy, false);
    return copy;
}

/// Refuses a store whose journal was moved to a file that this machine does not have.
void requireMovedJournal(const Path& path) {
    for (const char* suffix : {"-wal", "-journal"}) {
        const Path journal = sideFileOf(path, suffix);
        const std::optional<Path> moved = sqlite::movedJournal(journal);
        if (std::error_code ignored;
            moved && !std::filesystem::exists(*moved, ignored) && sqlite::movedJournal(journal)) {
            refuse(
                "{}: a deletion of runs on a full disk has not finished, and its journal {} is not on this machine. "
                "Open the store on the machine where that ran.",
                path.string(), moved->string());
        }
    }
}

/// Copies the `-wal` file into the store. The mode TRUNCATE would hold up every writer for as long as any reader reads.
void flushWal(Database& database) {
    database.execute("PRAGMA wal_checkpoint(PASSIVE)");
}

}  // namespace

StoreFile::StoreFile(const Path& path, Access access) {
    // Someone who only reads need not wait long for the chance to change the journal mode.
    constexpr std::chrono::seconds kReaderBusyTimeout(1);
    within(path.string(), [&] {
        std::error_code ignored;
        if (access == Access::Existing) return requireReadableFile(path);
        if (std::filesystem::is_regular_file(path, ignored)) return;
        std::filesystem::create_directories(path.parent_path(), ignored);
        requireWritableFile(path);
    });
    requireMovedJournal(path);
    if (access == Access::CreateIfMissing) {
        database_ = openToWrite(path, true);
        return;
    }
    try {
        database_ = openToWrite(path, false, kReaderBusyTimeout);
    } catch (const std::runtime_error&) {
        // If the store itself is at fault, this throws the same error again.
        database_ = openToRead(path);
        isReadOnly_ = true;
    }
}

void StoreFile::reopen(const std::function<sqlite::Database(const Path&)>& open) {
    const Path file = path();
    database_ = {};  // Its lock would be in the way.
    try {
        database_ = open(file);
        isReadOnly_ = false;
    } catch (const std::runtime_error&) {
        *this = StoreFile(file, Access::Existing);
        throw;
    }
}

sqlite::Database& StoreFile::writable() {
    if (isReadOnly_) reopen([](const Path& file) { return openToWrite(file, false); });
    return database_;
}

void StoreFile::withJournalIn(const Path& folder, const std::function<void()>& work) {
    reopen([&](const Path& file) {
        Database database;
        retryWhileBusy(sqlite::kBusyTimeout, [&] {
            database = {};
            database = Database::withJournalIn(file, folder);
            database.setBusyTimeout({});
            readStoreVersion(database, false);
        });
        database.setBusyTimeout(sqlite::kBusyTimeout);
        upgradeStore(database, false);
        configure(database);
        return database;
    });
    const auto release = [this, file = path()] {
        database_ = {};  // Closing it removes the journal and the link to it.
        *this = StoreFile(file, Access::Existing);
    };
    try {
        work();
    } catch (const std::runtime_error&) {
        release();
        throw;
    }
    release();
}

void StoreFile::tryFlushWal() {
    fitsOnDisk([&] { flushWal(database_); });
}

void StoreFile::shrink() {
    constexpr int64_t kFirstBatch = 16, kMaxBatch = 2048;  // In pages.
    // A store without auto_vacuum has to be rewritten once.
    if (database_.queryInteger("PRAGMA auto_vacuum") == 0)
        database_.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    int64_t left = database_.queryInteger("PRAGMA freelist_count");
    // incremental_vacuum searches the whole free list for every page that it frees, which takes minutes for a gigabyte.
    // Switching to auto_vacuum = FULL frees them all in one commit, but needs disk space to journal the pages it moves.
    const int64_t mostMoved = std::min(left, database_.queryInteger("PRAGMA page_count") - left);
    const auto bytesNeeded = static_cast<uintmax_t>(2 * mostMoved * database_.queryInteger("PRAGMA page_size"));
    if (std::error_code ignored; left > kMaxBatch && std::filesystem::space(path(), ignored).available > bytesNeeded) {
        database_.execute("PRAGMA auto_vacuum = FULL");
        database_.execute("PRAGMA auto_vacuum = INCREMENTAL");
        left = database_.queryInteger("PRAGMA freelist_count");
    }
    // Each page that is moved goes through the journal, so each batch makes room for the next, larger one.
    for (int64_t batch = kFirstBatch; left > 0; left -= batch, batch = std::min(batch + batch / 2, kMaxBatch)) {
        tryFlushWal();  // This fails for as long as the `-wal` file holds more pages than the disk has room for.
        database_.execute(fmt::format("PRAGMA incremental_vacuum({})", batch).c_str());
    }
    flushWal(database_);
}

bool fitsOnDisk(const std::function<void()>& work) {
    try {
        work();
        return true;
    } catch (const sqlite::DiskFull&) {
        return false;
    }
}

}  // namespace mantissa
