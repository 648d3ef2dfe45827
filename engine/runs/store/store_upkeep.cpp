// Naming, annotating, deleting and copying runs.

#include "engine/io/output_file.h"
#include "engine/runs/store/file_system.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

constexpr size_t kLongestName = 400, kLongestNote = 100'000;

/// False if the disk is full.
bool fitsOnDisk(const std::function<void()>& work) {
    try {
        work();
        return true;
    } catch (const sqlite::DiskFull&) {
        return false;
    }
}

/// Not TRUNCATE, which would hold up every writer for as long as any reader reads.
void flushWal(sqlite::Database& database) {
    database.execute("PRAGMA wal_checkpoint(PASSIVE)");
}

}  // namespace

void Store::rename(int64_t id, const std::string& name) {
    if (name.size() > kLongestName) refuse("the name is past the limit of {} bytes.", kLongestName);
    if (name.find_first_of("\r\n") != std::string::npos) refuse("a name has one line. Put the rest in the run's note.");
    prepareToWrite();
    database_.prepare("UPDATE runs SET name = ? WHERE id = ?").with(name, summary(id).info.id).next();
}

void Store::annotate(int64_t id, const std::string& note) {
    if (note.size() > kLongestNote) refuse("the note is past the limit of {} bytes.", kLongestNote);
    prepareToWrite();
    database_.prepare("UPDATE runs SET note = ? WHERE id = ?").with(note, summary(id).info.id).next();
}

bool Store::remove(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    const RunClaim claim(path());  // So that none is resumed meanwhile.
    for (const int64_t id : ids) {
        if (summary(id).tally.status == RunStatus::Running || !claim.take(id))
            refuse("run {} is still going. Stop it first.", id);
    }
    bool areDeleted = false;
    const auto work = [&] {
        prepareToWrite();
        // After a checkpoint, the `-wal` file is reused from its start.
        fitsOnDisk([&] { flushWal(database_); });
        if (!areDeleted) deleteRows(ids, onlyCheckpoints);
        areDeleted = true;
        shrinkFile();
    };
    // Every attempt has a journal on a disk, since a crash without one would damage the other runs.
    if (fitsOnDisk(work) || (claim.releaseSpace() && fitsOnDisk(work))) return true;
    const std::optional<Path> folder = spareJournalFolder(path());
    if (folder && fitsOnDisk([&] { withJournalIn(*folder, work); })) return true;
    if (areDeleted) return false;
    throw sqlite::DiskFull(
        fmt::format("{}: the disk is full, and no other has room for the journal that keeps the other runs safe. "
                    "Nothing was deleted. Free a megabyte, or set TMPDIR to a folder on another disk.",
                    path().string()));
}

void Store::deleteRows(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    database_.transaction([&] {
        for (const int64_t id : ids) {
            for (const char* table : {"backups", "backup_bytes", "checkpoints", "checkpoint_tensors"})
                database_.prepare(fmt::format("DELETE FROM {} WHERE run = ?", table)).with(id).next();
            if (!onlyCheckpoints) database_.prepare("DELETE FROM runs WHERE id = ?").with(id).next();
        }
    });
}

void Store::shrinkFile() {
    constexpr int64_t kFirstBatch = 16, kLargestBatch = 2048;  // In pages.
    // A store of an earlier version is rewritten once.
    if (database_.queryInteger("PRAGMA auto_vacuum") == 0)
        database_.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    // Each page that is moved goes through the journal, so each batch makes room for the next, larger one.
    int64_t left = database_.queryInteger("PRAGMA freelist_count");
    for (int64_t batch = kFirstBatch; left > 0; left -= batch, batch = std::min(batch + batch / 2, kLargestBatch)) {
        // It may fail for as long as the `-wal` file holds more pages than the disk has room for.
        fitsOnDisk([&] { flushWal(database_); });
        database_.execute(fmt::format("PRAGMA incremental_vacuum({})", batch).c_str());
    }
    flushWal(database_);
}

void Store::copyTo(const Path& copy) {
    if (std::error_code ignored; std::filesystem::exists(copy, ignored))
        refuse("{}: there is such a file already. Name a new one.", copy.string());
    OutputFile(copy, FileKind::Store, {path()}).writeWith([&](const Path& draft) {
        database_.prepare("VACUUM INTO ?").with(draft.string()).next();
    });
}

}  // namespace mantissa
