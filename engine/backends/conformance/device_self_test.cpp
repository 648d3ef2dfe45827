#include "engine/backends/conformance/device_self_test.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "engine/numerics/random.h"

namespace mantissa {
namespace {

constexpr const char* kPassed = "passed";

std::filesystem::path cacheFileFor(const BackendInfo& info, const std::filesystem::path& folder) {
    RandomKey key = RandomKey().with(MANTISSA_VERSION).with(info.device);
    for (const auto& [name, value] : info.details) {
        if (name != BackendInfo::kTurnedOff) key = key.with(name).with(value);
    }
    return folder / fmt::format("{}-{:x}", info.name, key.bits64());
}

/// The lines of a cache file.
struct CachedResult {
    std::string outcome;  // kPassed, a failure message, or empty if nothing is cached.
    std::vector<std::string> turnedOff;
};

CachedResult cachedResult(const BackendInfo& info, const std::filesystem::path& folder) {
    std::ifstream file(cacheFileFor(info, folder));
    CachedResult result;
    // An empty line ends the file, which is otherwise still being written.
    for (std::string line; std::getline(file, line);) {
        if (line.empty()) return result;
        (result.outcome.empty() ? result.outcome : result.turnedOff.emplace_back()) = line;
    }
    return {};
}

void turnOffKnownPaths(Backend& backend, std::vector<std::string> paths) {
    std::erase_if(paths, [&](const std::string& path) { return std::ranges::count(backend.fastPaths(), path) == 0; });
    backend.turnOff(paths);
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
    const std::string result = cachedResult(info, folder).outcome;
    return result.empty() || result == kPassed ? std::nullopt : std::optional(failureMessage(info, result));
}

void turnOffCachedFailures(Backend& backend, const std::filesystem::path& folder) {
    turnOffKnownPaths(backend, cachedResult(backend.info(), folder).turnedOff);
}

void cacheSelfTestResult(const BackendInfo& info, const ConformanceReport& report,
                         const std::filesystem::path& folder) {
    if (report.hadErrors) return;
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    std::ofstream file(cacheFileFor(info, folder));
    file << (report.failures.empty() ? kPassed : report.failures.front()) << '\n';
    for (const std::string& path : report.turnedOff) file << path << '\n';
    file << '\n';
}

void requireSelfTest(Backend& backend, const std::filesystem::path& folder) {
    const BackendInfo info = backend.info();
    try {
        backend.allocate(1);  // A GPU is opened on first use, and may be busy or full.
    } catch (const std::runtime_error& error) {
        refuse("the {} could not be opened, so it is not used. {}", info.device, error.what());
    }
    auto [result, turnedOff] = cachedResult(info, folder);
    turnOffKnownPaths(backend, turnedOff);
    if (result.empty()) {
        const ConformanceReport report = checkAndTurnOffFailingPaths(backend, Thoroughness::Quick);
        if (report.hadErrors)
            refuse("the {} could not be checked, so it is not used. {}", info.device, report.failures.front());
        cacheSelfTestResult(info, report, folder);
        result = report.failures.empty() ? kPassed : report.failures.front();
    }
    if (result != kPassed) throw InputError(failureMessage(info, result));
}

}  // namespace mantissa
