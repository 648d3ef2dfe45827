#include "engine/backends/conformance/device_self_test.h"

#include <cstdlib>
#include <fstream>

#include "engine/numerics/random.h"

namespace mantissa {
namespace {

constexpr const char* kPassed = "passed";

std::filesystem::path cacheFileFor(const BackendInfo& info, const std::filesystem::path& folder) {
    RandomKey key = RandomKey().with(MANTISSA_VERSION).with(info.device);
    for (const auto& [name, value] : info.details) key = key.with(name).with(value);
    return folder / fmt::format("{}-{:x}", info.name, key.bits64());
}

/// Returns kPassed, a failure message, or an empty string if nothing is cached.
std::string cachedResult(const BackendInfo& info, const std::filesystem::path& folder) {
    std::ifstream file(cacheFileFor(info, folder));
    std::string line;
    // A line with no newline is still being written.
    return std::getline(file, line) && !file.eof() ? line : "";
}

std::string failureMessage(const BackendInfo& info, const std::string& failure) {
    return fmt::format("the {} disagrees with the reference, so it is not used. {}{}", info.device, failure,
                       (failure.ends_with('.') ? "" : "."));
}

}  // namespace

std::filesystem::path selfTestCacheFolder() {
    const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
    const bool hasCache = cache != nullptr && *cache != '\0';
    return (hasCache ? cache : std::filesystem::path(home == nullptr ? "" : home) / ".cache") / "mantissa/devices";
}

std::optional<std::string> cachedSelfTestFailure(const BackendInfo& info, const std::filesystem::path& folder) {
    const std::string result = cachedResult(info, folder);
    return result.empty() || result == kPassed ? std::nullopt : std::optional(failureMessage(info, result));
}

void cacheSelfTestResult(const BackendInfo& info, const ConformanceReport& report,
                         const std::filesystem::path& folder) {
    if (report.hadErrors) return;
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    std::ofstream(cacheFileFor(info, folder)) << (report.failures.empty() ? kPassed : report.failures.front()) << '\n';
}

void requireSelfTest(Backend& backend, const std::filesystem::path& folder) {
    const BackendInfo info = backend.info();
    std::string result = cachedResult(info, folder);
    if (result.empty()) {
        const ConformanceReport report = checkConformance(backend, Thoroughness::Quick);
        if (report.hadErrors)
            refuse("the {} could not be checked, so it is not used. {}", info.device, report.failures.front());
        cacheSelfTestResult(info, report, folder);
        result = report.failures.empty() ? kPassed : report.failures.front();
    }
    if (result != kPassed) throw InputError(failureMessage(info, result));
}

}  // namespace mantissa
