#include "engine/runs/store/file_system.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "engine/support/error.h"

namespace mantissa {
namespace {

// linux/magic.h lacks these magic numbers, at least in older versions.
constexpr uint32_t kZfs = 0x2FC1'2FC1, kBcachefs = 0xCA45'1A4E, kJfs = 0x3153'464A, kExfat = 0x2011'BAB0,
                   kNtfs3 = 0x7366'746E;

/// Any other file system may be shared between machines: NFS, SMB, Lustre, GPFS, Ceph, 9p, FUSE and so on.
constexpr auto kLocalFileSystems = std::to_array<uint32_t>(
    {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, REISERFS_SUPER_MAGIC, NILFS_SUPER_MAGIC,
     MSDOS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC, kZfs, kBcachefs, kJfs, kExfat, kNtfs3});

Path realFolderOf(const Path& store) {
    return sideFileOf(store, "").parent_path();
}

/// Returns the file system's magic number, or 0 if it is unknown.
uint32_t fileSystemTypeOf(const Path& folder) {
    struct statfs info{};
    return statfs(folder.c_str(), &info) == 0 ? static_cast<uint32_t>(info.f_type) : 0;
}

bool isInMemory(const Path& folder) {
    const uint32_t type = fileSystemTypeOf(folder);
    return type == TMPFS_MAGIC || type == RAMFS_MAGIC;
}

dev_t deviceOf(const Path& folder) {
    struct stat info{};
    return stat(folder.c_str(), &info) == 0 ? info.st_dev : 0;
}

/// Returns the errno that a write to the path would give, or 0 if it can be written.
int writeErrorOf(const Path& path) {
    return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ? 0 : errno;
}

uintmax_t fileSizeOrZero(const Path& file) {
    std::error_code missing;
    const uintmax_t bytes = std::filesystem::file_size(file, missing);
    return missing ? 0 : bytes;
}

}  // namespace

Path sideFileOf(const Path& store, const char* suffix) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(store), ignored) += suffix;
}

bool isOnLocalDisk(const Path& store) {
    return std::ranges::count(kLocalFileSystems, fileSystemTypeOf(realFolderOf(store))) > 0;
}

std::optional<std::string> whyReadOnly(const Path& store) {
    if (const int error = writeErrorOf(realFolderOf(store)); error != 0)
        return error == EROFS ? "its disk is mounted read-only" : "you have no permission to write in its folder";
    for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
        const Path file = sideFileOf(store, suffix);
        if (const int error = writeErrorOf(file); error != 0 && error != ENOENT)
            return "you have no permission to write to " + file.filename().string();
    }
    return std::nullopt;
}

void requireWritableStore(const Path& store) {
    if (const auto why = whyReadOnly(store))
        refuse(Remedy::CopyStore, "{}: the store is read-only, as {}.", store.string(), *why);
}

std::optional<Path> spareJournalFolder(const Path& store) {
    constexpr uintmax_t kHeadroomBytes = uintmax_t{32} << 20U;
    const uintmax_t logBytes = fileSizeOrZero(sideFileOf(store, "-wal"));
    // A limit on the size of files holds on every disk.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < fileSizeOrZero(store) + logBytes)
        return std::nullopt;
    const Path home = realFolderOf(store);
    std::error_code error;
    // /var/tmp is first because it is kept when the machine restarts.
    for (const Path& folder :
         {Path("/var/tmp"), std::filesystem::temp_directory_path(error), Path("/tmp"), Path("/dev/shm")}) {
        if (writeErrorOf(folder) != 0 || deviceOf(folder) == deviceOf(home)) continue;
        if (isInMemory(folder) && !isInMemory(home)) continue;
        if (std::filesystem::space(folder, error).available >= logBytes + kHeadroomBytes && !error)
            return std::filesystem::absolute(folder);
    }
    return std::nullopt;
}

}  // namespace mantissa
