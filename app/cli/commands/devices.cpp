#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/jobs/backends.h"
#include "engine/backends/conformance/device_self_test.h"
#include "engine/io/json.h"

namespace mantissa::cli {
namespace {

struct DevicesOptions {
    bool check = false;
    BackendChoice backend;
    bool json = false;

    void declare(ArgumentParser& parser) {
        parser.flag("--check", &check, "Test each against the reference");
        declareBackend(parser, backend);
        declareJson(parser, json);
    }
};

using OptionalReport = std::optional<ConformanceReport>;

void printDeviceJson(const BackendInfo& info, const OptionalReport& report) {
    Value::List native, emulated;
    for (const Format format : kNamedFormats) (info.isNative(format) ? native : emulated).emplace_back(format.name());
    JsonFields fields{{"backend", info.name},
                      {"device", info.device},
                      {"native", native},
                      {"emulated", emulated},
                      {"details", Config(info.details.begin(), info.details.end())}};
    if (report) {
        fields.emplace_back("checks", report->checks);
        fields.emplace_back("failures", Value::List(report->failures.begin(), report->failures.end()));
    }
    std::cout << jsonLine(fields) << '\n';
}

void printDeviceText(const BackendInfo& info, const OptionalReport& report) {
    std::vector<std::string> native;
    native.reserve(info.nativeFormats.size());
    for (const Format format : info.nativeFormats) native.push_back(format == kTf32 ? "tf32" : format.name());
    std::cout << info.name << ": " << info.title << ", " << info.device << "\n  native: " << joined(native)
              << "\n  emulated: every other format, and scaled operands\n";
    for (const auto& [key, value] : info.details) std::cout << "  " << key << ": " << value << '\n';
    if (!report) return;
    std::cout << "  " << report->checks - std::ssize(report->failures) << " of " << report->checks
              << " checks agree with the reference\n";
    for (const std::string& failure : report->failures) std::cout << "  " << failure << '\n';
}

void printUnusable(const BackendStatus& status, bool json) {
    std::cout << (json ? jsonLine({{"backend", status.info.name}, {"unusable", status.unavailableReason}})
                       : fmt::format("{}: {}\n  cannot be used: {}", status.info.name, status.info.title,
                                     status.unavailableReason))
              << '\n';
}

/// Prints the back end, after testing it if --check is given. Returns false if it failed a test.
bool showDevice(const std::string& name, const DevicesOptions& options) {
    const std::unique_ptr<Backend> backend = makeUncheckedBackend({name, options.backend.threads});
    const bool runsTests = options.check && name != "reference";
    if (runsTests && !options.json) std::cout << "Checking " << name << " against the reference...\n" << std::flush;
    turnOffCachedFailures(*backend, selfTestCacheFolder());
    const OptionalReport report =
        runsTests ? OptionalReport(checkAndTurnOffFailingPaths(*backend, Thoroughness::Full)) : std::nullopt;
    if (report && name == "cuda") cacheSelfTestResult(backend->info(), *report, selfTestCacheFolder());
    (options.json ? printDeviceJson : printDeviceText)(backend->info(), report);
    return !report || report->failures.empty();
}

int runDevices(const DevicesOptions& options) {
    if (!options.backend.name.empty()) return showDevice(options.backend.name, options) ? 0 : 1;
    bool passed = true;
    for (const BackendStatus& status : backendStatuses()) {
        // --check also tests a device that is present but failed its self-test before.
        const bool retest = options.check && !status.info.device.empty();
        if (status.unavailableReason.empty() || retest) {
            passed = showDevice(status.info.name, options) && passed;
        } else {
            printUnusable(status, options.json);
        }
    }
    return passed ? 0 : 1;
}

}  // namespace

Command devicesCommand() {
    return makeCommand("devices", "List back ends, and the formats that each runs natively", runDevices);
}

}  // namespace mantissa::cli
