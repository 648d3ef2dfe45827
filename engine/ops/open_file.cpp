#include "engine/ops/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "engine/support/error.h"

namespace mantissa {
namespace {

std::string lastSystemError() {
    return std::generic_category().message(errno);
}

/// Returns the file's size, and when it was last written to.
std::pair<uint64_t, int64_t> versionOf(int descriptor) {
    struct stat status{};
    fstat(descriptor, &status);
    return {status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::string temporaryFolder() {
    const char* const chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): no thread sets it.
    return chosen != nullptr ? chosen : "/var/tmp";
}

}  // namespace

OpenFile::OpenFile(const Path& path) : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) refuse("{}: cannot open it: {}.", name_, lastSystemError());
    std::tie(size_, modifiedAt_) = versionOf(descriptor_);
}

OpenFile::OpenFile() : name_(temporaryFolder() + "/mantissa-XXXXXX"), descriptor_(mkostemp(name_.data(), O_CLOEXEC)) {
    if (descriptor_ < 0) refuse("{}: cannot make a temporary file: {}.", temporaryFolder(), lastSystemError());
    unlink(name_.c_str());
}

OpenFile::~OpenFile() {
    close(descriptor_);
}

void OpenFile::requireUnchanged() const {
    if (modifiedAt_ != 0 && versionOf(descriptor_) != std::pair(size_, modifiedAt_))
        refuse("{} has changed since it was opened, and the weights are read from it. Open it again.", name_);
}

void OpenFile::read(uint64_t offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t got = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (got <= 0) break;
        offset += got;
        bytes = bytes.subspan(got);
    }
    requireUnchanged();
    if (!bytes.empty()) refuse("{}: the file is cut off, or cannot be read. Copy or save it again.", name_);
}

std::shared_ptr<std::byte> OpenFile::map(uint64_t offset, size_t bytes) const {
    requireUnchanged();
    const size_t lead = offset % sysconf(_SC_PAGESIZE), length = lead + bytes;
    void* const pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor_,
                             static_cast<off_t>(offset - lead));
    if (pages == MAP_FAILED) refuse("{}: cannot map it into memory: {}.", name_, lastSystemError());
    return {static_cast<std::byte*>(pages) + lead, [pages, length](std::byte*) { munmap(pages, length); }};
}

void OpenFile::append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
        const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
        if (written <= 0) refuse("{}: cannot write it: {}. Set TMPDIR to a larger disk.", name_, lastSystemError());
        size_ += written;
        bytes = bytes.subspan(written);
    }
}

}  // namespace mantissa
