#pragma once

#include <optional>

#include "engine/diagnostics/findings.h"
#include "engine/training/runner.h"

namespace mantissa {

/// Weights from a 16-bit checkpoint all start half a step away from the next value of that format. So under a mixed
/// policy the cast hides their first updates, and the run lags behind float32 although its master weights do not.
class HiddenUpdates {
public:
    /// Keeps a sample of each matrix.
    explicit HiddenUpdates(const Weights& start);

    /// Returns the cause, if the casts hide much of the change since the start.
    std::optional<Cause> findIn(const Runner& runner) const;

private:
    std::map<std::string, std::vector<double>> samples_;  // The first elements, by variable.
};

}  // namespace mantissa
