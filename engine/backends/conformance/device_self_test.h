#pragma once

// Before a device is first used, it must pass the conformance suite, with any fast path that fails turned off. The
// result is cached on disk for each combination of program version, device and BackendInfo::details.

#include <filesystem>

#include "engine/backends/conformance/conformance.h"

namespace mantissa {

/// Returns the cache's folder, which is under $XDG_CACHE_HOME or ~/.cache.
std::filesystem::path selfTestCacheFolder();

/// Returns the error message if the cache records that the device failed.
std::optional<std::string> cachedSelfTestFailure(const BackendInfo& info, const std::filesystem::path& folder);

/// Turns off the paths that the cache records as having failed.
void turnOffCachedFailures(Backend& backend, const std::filesystem::path& folder);

/// Caches the result. After a device error, or if the folder cannot be written, the device is simply tested again.
void cacheSelfTestResult(const BackendInfo& info, const ConformanceReport& report, const std::filesystem::path& folder);

/// Runs the quick suite unless a result is cached, and turns off the paths that failed. Throws an InputError that names
/// an operation that disagrees even so.
void requireSelfTest(Backend& backend, const std::filesystem::path& folder);

}  // namespace mantissa
