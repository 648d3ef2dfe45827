#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "engine/support/path.h"

namespace mantissa {

/// A file that stays open for as long as arrays refer to it. Any thread may read it. Each function throws an InputError
/// that names the file.
class OpenFile {
public:
    explicit OpenFile(const Path& path);
    /// Makes an empty file without a name, in TMPDIR or else in /var/tmp, which unlike /tmp is always on a disk.
    OpenFile();
    ~OpenFile();
    OpenFile(const OpenFile&) = delete;
    OpenFile& operator=(const OpenFile&) = delete;

    const std::string& name() const { return name_; }
    uint64_t size() const { return size_; }
    /// A number that no other OpenFile of this process has had.
    uint64_t id() const { return id_; }

    /// Refuses a file that another program has written to since it was opened.
    void read(uint64_t offset, std::span<std::byte> bytes) const;
    /// Maps a part of the file into memory. What is written there stays in this process.
    std::shared_ptr<std::byte> map(uint64_t offset, size_t bytes) const;
    /// Adds to the end of a temporary file.
    void append(std::span<const std::byte> bytes);

private:
    void requireUnchanged() const;

    static inline std::atomic<uint64_t> count = 0;
    uint64_t id_ = ++count;
    std::string name_;
    int descriptor_;
    uint64_t size_ = 0;
    int64_t modifiedAt_ = 0;  // In nanoseconds. It is 0 for a temporary file, which nothing else can change.
};

}  // namespace mantissa
