#pragma once

#include "engine/ops/backend.h"

namespace mantissa {

struct ConformanceReport {
    int checks = 0;
    /// Each message names the operation, the format and the first element that is wrong.
    std::vector<std::string> failures{};
    /// Whether any failure is a device error, such as running out of memory, which may be temporary.
    bool hadErrors = false;
    /// The back end's fast paths that were turned off.
    std::vector<std::string> turnedOff{};
};

enum class Thoroughness {
    Full,
    /// Float32 and the two 16-bit formats, on ordinary and on non-finite values.
    Quick,
};

/// Is told of each case when it has been checked.
using ConformanceProgress = std::function<void(Format format, const ConformanceReport& own)>;

/// Runs every operation on `backend` and on the reference: in each format, at odd sizes, and on values that are
/// ordinary, that overflow and underflow, and that are not finite. A GPU also gets products of realistic size.
ConformanceReport checkConformance(Backend& backend, Thoroughness thoroughness = Thoroughness::Full,
                                   const ConformanceProgress& progress = {});

/// The same, but turns off each of the back end's fast paths that causes a failure, and leaves it off. The report is of
/// the back end as it then is.
ConformanceReport checkAndTurnOffFailingPaths(Backend& backend, Thoroughness thoroughness);

}  // namespace mantissa
