#pragma once

#include "app/lessons/action_outcome.h"

namespace mantissa {

/// Whether a step's claims held, and the text to show for it.
struct StepConclusion {
    /// The step's `result` with its measurements filled in. It is empty after any failure, since it would be untrue.
    std::string text{};
    /// A sentence for each claim that failed, and for each measurement that is missing.
    std::vector<std::string> failures{};
};

StepConclusion checkClaims(const LessonStep& step, const Measurements& measurements);

}  // namespace mantissa
