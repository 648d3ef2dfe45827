#include "engine/runs/store/sqlite_vfs.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>

namespace mantissa::sqlite {
namespace {

constexpr const char* kMovedJournalPrefix = "mantissa-journal-";

sqlite3_vfs& systemVfs() {
    static sqlite3_vfs* const vfs = sqlite3_vfs_find(nullptr);
    return *vfs;
}

bool flushToDisk(const Path& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const bool flushed = fsync(file) == 0;
    close(file);
    return flushed;
}

/// Moves a journal to `folder`, and leaves a symbolic link. The copy is flushed to its disk before the link replaces
/// the original, in one rename. SQLite holds the write lock meanwhile.
bool moveJournal(const Path& journal, const Path& folder) {
    std::string copy = folder / (std::string(kMovedJournalPrefix) + "XXXXXX");
    const int file = mkostemp(copy.data(), O_CLOEXEC);
    if (file < 0) return false;
    close(file);
    const Path link = Path(journal) += "-link";
    std::error_code ignored;
    std::filesystem::remove(link, ignored);
    const bool isCopied =
        access(journal.c_str(), F_OK) != 0 ||
        std::filesystem::copy_file(journal, copy, std::filesystem::copy_options::overwrite_existing, ignored);
    if (isCopied && flushToDisk(copy) && flushToDisk(folder) && symlink(copy.c_str(), link.c_str()) == 0 &&
        rename(link.c_str(), journal.c_str()) == 0) {
        flushToDisk(journal.parent_path());  // Not every file system can flush a folder.
        return true;
    }
    std::filesystem::remove(link, ignored);
    std::filesystem::remove(copy, ignored);
    return false;
}

/// Opens an existing file in place of a journal.
int openInstead(const Path& path, sqlite3_file* file, int flags, int* outFlags) {
    // SQLite keeps the pointer to the name while the file is open.
    static std::mutex mutex;
    static std::set<std::string> names;
    const std::lock_guard lock(mutex);
    // For an ordinary journal it would look for a database of the same name, to copy its permissions.
    return systemVfs().xOpen(&systemVfs(), names.insert(path).first->c_str(), file,
                             (flags & (SQLITE_OPEN_READONLY | SQLITE_OPEN_READWRITE)) | SQLITE_OPEN_SUPER_JOURNAL,
                             outFlags);
}

void limitToSharedLock(sqlite3_file* file) {
    static const sqlite3_io_methods* const original = file->pMethods;
    static const sqlite3_io_methods limited = [] {
        sqlite3_io_methods methods = *original;
        methods.xLock = [](sqlite3_file* locked, int level) {
            return original->xLock(locked, std::min(level, SQLITE_LOCK_SHARED));
        };
        return methods;
    }();
    file->pMethods = &limited;
}

int openStoreFile(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* outFlags) {
    if ((flags & (SQLITE_OPEN_WAL | SQLITE_OPEN_MAIN_JOURNAL)) != 0) {
        file->pMethods = nullptr;
        const char* const folder = sqlite3_uri_parameter(name, "journal_folder");
        const bool isForWriting = (flags & SQLITE_OPEN_CREATE) != 0;
        if (folder != nullptr && isForWriting && !movedJournal(name) && !moveJournal(name, folder)) return SQLITE_FULL;
        if (const auto moved = movedJournal(name)) return openInstead(*moved, file, flags, outFlags);
        if ((flags & SQLITE_OPEN_WAL) != 0 && sqlite3_uri_boolean(name, "no_side_files", 0) != 0 &&
            access(name, F_OK) != 0)
            return openInstead("/dev/null", file, SQLITE_OPEN_READONLY, outFlags);
    }
    const int status = systemVfs().xOpen(&systemVfs(), name, file, flags, outFlags);
    if (status == SQLITE_OK && (flags & SQLITE_OPEN_MAIN_DB) != 0 &&
        sqlite3_uri_boolean(name, "shared_lock_only", 0) != 0)
        limitToSharedLock(file);
    return status;
}

int deleteStoreFile(sqlite3_vfs*, const char* name, int syncFolder) {
    const std::optional<Path> moved = movedJournal(name);
    const int status = systemVfs().xDelete(&systemVfs(), name, moved ? 1 : syncFolder);
    if (moved && status == SQLITE_OK) unlink(moved->c_str());
    return status;
}

}  // namespace

const char* storeVfs() {
    static const sqlite3_vfs* const registered = [] {
        static sqlite3_vfs vfs = systemVfs();
        vfs.zName = "mantissa";
        vfs.xOpen = openStoreFile;
        vfs.xDelete = deleteStoreFile;
        sqlite3_vfs_register(&vfs, 0);
        return &vfs;
    }();
    return registered->zName;
}

std::optional<Path> movedJournal(const Path& journal) {
    std::error_code notALink;
    const Path target = std::filesystem::read_symlink(journal, notALink);
    return target.filename().string().starts_with(kMovedJournalPrefix) ? std::optional(target) : std::nullopt;
}

}  // namespace mantissa::sqlite
