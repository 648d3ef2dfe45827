#include "engine/store/run_claim.h"

#include <fcntl.h>
#include <unistd.h>

#include "engine/support/error.h"

namespace mantissa {
namespace {

Path lockFileOf(const Path& store) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(store, ignored) += "-live";
}

struct flock lockOn(int64_t run) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = run, .l_len = 1, .l_pid = 0};
}

}  // namespace

RunClaim::RunClaim(const Path& store) : file_(open(lockFileOf(store).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    const std::string why = std::generic_category().message(errno);
    if (file_ < 0) refuse(lockFileOf(store).string(), ": cannot write it: ", why, ".");
}

RunClaim::~RunClaim() {
    close(file_);
}

bool RunClaim::take(int64_t run) const {
    struct flock lock = lockOn(run);
    return fcntl(file_, F_OFD_SETLK, &lock) == 0;
}

bool RunClaim::isTaken(const Path& store, int64_t run) {
    const int file = open(lockFileOf(store).c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    struct flock lock = lockOn(run);
    const bool taken = fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(file);
    return taken;
}

}  // namespace mantissa
