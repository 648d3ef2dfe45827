#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

#include "engine/io/disk.h"
#include "engine/ops/array.h"

struct zip;

namespace mantissa {

/// Reads a zip archive with libzip. Each function throws InputError.
class ZipReader {
public:
    /// `expected` says in messages what the file should have been, such as "a Keras model".
    ZipReader(const Path& path, const std::string& expected);

    std::vector<std::string> names() const;
    bool contains(const std::string& name) const;
    /// Opens an entry. The stream checks the entry's CRC when it reaches the end.
    ReadBytes stream(const std::string& name) const;
    /// Reads a whole entry. One of more than `limit` bytes is refused without being decompressed.
    std::string read(const std::string& name, size_t limit) const;

    /// Where an entry's bytes lie in the archive's file.
    struct Location {
        uint64_t offset, size;
        uint32_t crc;
    };
    /// Returns nothing for an entry that is compressed or empty.
    std::optional<Location> locate(const std::string& name) const;
    /// Returns "NAME SIZE CRC" for each entry, without decompressing any.
    std::vector<std::string> signatures() const;
    std::string comment() const;
    /// Whether saveZip() wrote the archive and no other program has since, going by the fixed date of its first entry.
    bool wasSavedByMantissa() const;

private:
    std::shared_ptr<zip> archive_;
    std::FILE* file_ = nullptr;  // The archive owns it.
};

struct ZipEntry {
    std::string name;
    std::string bytes;
    /// A file to copy in place of `bytes`, for an entry that is too large to hold in memory.
    Path file{};
    /// If set, these values follow `bytes`. They are written a part at a time.
    const Array::Values* values = nullptr;
};

inline constexpr size_t kMaxZipComment = 65'535;

/// Writes an uncompressed archive, and replaces the file atomically. The same entries always give the same bytes.
void saveZip(const Path& path, const std::vector<ZipEntry>& entries, const std::string& comment = {});

}  // namespace mantissa
