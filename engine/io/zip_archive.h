#pragma once

#include <memory>
#include <vector>

#include "engine/io/disk.h"

struct zip;

namespace mantissa {

/// Throws InputError.
class ZipReader {
public:
    /// `expected` says in messages what the file should have been, such as "a Keras model".
    ZipReader(const Path& path, const std::string& expected);

    std::vector<std::string> names() const;
    bool contains(const std::string& name) const;
    /// The stream checks the entry's checksum when it reaches the end.
    ReadBytes stream(const std::string& name) const;
    /// Refuses an entry past `limit` bytes without unpacking it.
    std::string read(const std::string& name, size_t limit) const;

    /// Each entry's name, size and checksum, which are known without unpacking it.
    std::vector<std::string> signatures() const;
    std::string comment() const;
    /// Whether saveZip() wrote it, and no other program has since.
    bool wasSavedByMantissa() const;

private:
    std::shared_ptr<zip> archive_;
};

struct ZipEntry {
    std::string name;
    std::string bytes;
    Path file{};  // In place of `bytes`, for an entry that is too large to hold in memory.
};

inline constexpr size_t kMaxZipComment = 65'535;

/// Uncompressed, and replacing the file whole or not at all. The same entries give the same bytes.
void saveZip(const Path& path, const std::vector<ZipEntry>& entries, const std::string& comment = {});

}  // namespace mantissa
