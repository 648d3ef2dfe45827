#pragma once

// `mantissa export-model`, which needs PyTorch and so is the Python package's work. The interpreter is the one that
// MANTISSA_PYTHON names, or else python3. Each function throws InputError.

#include <optional>
#include <string>
#include <vector>

#include "engine/support/cancelled.h"

namespace mantissa {

struct HubExport {
    std::string model;  // A name on the Hugging Face Hub, or a folder.
    std::string text, out;
    std::optional<int64_t> window{}, rows{};
    std::optional<double> validationSplit{};
    std::optional<std::string> policy{}, revision{};
    bool trustRemoteCode = false;
};

/// Replaces this process with the exporter, which then has its terminal, its signals and its exit status.
[[noreturn]] void becomeHubExporter(const HubExport& request, bool json);

/// Receives the share of the work that is done, and what is being done now.
using HubProgress = std::function<void(double, const std::string&)>;

/// Runs the exporter to its end, and returns its notes for the user.
std::vector<std::string> exportHubModel(const HubExport& request, const Cancelled& cancelled,
                                        const HubProgress& progress);

}  // namespace mantissa
