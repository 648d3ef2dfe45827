#pragma once

#include <memory>
#include <vector>

#include "engine/files/disk.h"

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

private:
    std::shared_ptr<zip> archive_;
};

struct ZipEntry {
    std::string name;
    std::string bytes;
};

/// Uncompressed, and replacing the file whole or not at all. The same entries give the same bytes.
void saveZip(const Path& path, const std::vector<ZipEntry>& entries);

}  // namespace mantissa
