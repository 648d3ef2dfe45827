#include "engine/runs/store/run_lock.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/runs/store/file_system.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr off_t kReservedBytes = off_t{4} << 20U;

Path lockFileOf(const Path& store) {
    return sideFileOf(store, "-live");
}

int openLockFile(const Path& store) {
    requireWritableStore(store);
    const Path path = lockFileOf(store);
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    const std::string why = std::generic_category().message(errno);
    if (file < 0) refuse("{}: cannot write it: {}.", path.string(), why);
    return file;
}

struct flock byteLockFor(int64_t run) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = run, .l_len = 1, .l_pid = 0};
}

}  // namespace

RunLock::RunLock(const Path& store) : file_(openLockFile(store)) {}

RunLock::~RunLock() {
    close(file_);
}

bool RunLock::tryLock(int64_t run) const {
    struct flock lock = byteLockFor(run);
    return fcntl(file_, F_OFD_SETLK, &lock) == 0;
}

void RunLock::reserveSpace() const {
    constexpr uintmax_t kMinFreeBytes = 8 * kReservedBytes;
    struct statvfs disk{};
    // posix_fallocate() will not do, as it falls back on writing to bytes that other processes have locked.
    if (fstatvfs(file_, &disk) == 0 && disk.f_bavail * disk.f_frsize >= kMinFreeBytes)
        fallocate(file_, 0, 0, kReservedBytes);
}

bool RunLock::releaseSpace() const {
    return lseek(file_, 0, SEEK_END) > 0 && ftruncate(file_, 0) == 0;
}

bool RunLock::isLocked(const Path& store, int64_t run) {
    const int file = open(lockFileOf(store).c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    struct flock lock = byteLockFor(run);
    const bool taken = fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(file);
    return taken;
}

}  // namespace mantissa
