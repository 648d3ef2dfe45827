#pragma once

// A device is held to the reference once for each combination of what BackendInfo says of it, and the outcome is kept.

#include <filesystem>

#include "engine/backends/conformance/conformance.h"

namespace mantissa {

/// Under $XDG_CACHE_HOME.
std::filesystem::path selfTestCacheFolder();

/// Why the device was refused, if it has been checked and was.
std::optional<std::string> knownRefusal(const BackendInfo& info, const std::filesystem::path& folder);

/// After an error of the device's, or where the folder cannot be written, the device is simply checked again.
void keepOutcome(const BackendInfo& info, const ConformanceReport& report, const std::filesystem::path& folder);

/// Runs the quick pass if there is no outcome yet. Throws an InputError that names an operation that disagrees.
void requireSelfTest(Backend& backend, const std::filesystem::path& folder);

}  // namespace mantissa
