#pragma once

// The program finds its files relative to its own executable, so an installation can be moved.

#include <filesystem>

namespace mantissa {

inline std::filesystem::path installationFolder() {
    std::error_code ignored;
    return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
}

inline std::filesystem::path manualFolder() {
    return installationFolder() / "share/doc/mantissa";
}

/// Returns the path of a plug-in: a shared library that is loaded only when it is needed.
inline std::filesystem::path plugInPath(const char* fileName) {
    return installationFolder() / "lib/mantissa" / fileName;
}

}  // namespace mantissa
