#pragma once

#include "engine/ops/backend.h"

namespace mantissa {

struct ConformanceReport {
    int checks = 0;
    /// Each message names the operation, the format and the first element that is wrong.
    std::vector<std::string> failures;
    /// Whether any failure is a device error, such as running out of memory, which may be temporary.
    bool hadErrors = false;
};

enum class Thoroughness {
    Full,
    /// Float32 and the two 16-bit formats, on ordinary and on non-finite values.
    Quick,
};

/// Runs every operation on `backend` and on the reference: in each format, at odd sizes, and on values that are
/// ordinary, that overflow and underflow, and that are not finite.
ConformanceReport checkConformance(Backend& backend, Thoroughness thoroughness = Thoroughness::Full);

}  // namespace mantissa
