#pragma once

#include <filesystem>

namespace mantissa {

/// Where a library lies that the program loads only when it is needed.
inline std::filesystem::path plugInPath(const char* fileName) {
    std::error_code ignored;
    return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(fileName);
}

}  // namespace mantissa
