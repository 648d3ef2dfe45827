#pragma once

#include "app/lessons/outcome.h"

namespace mantissa {

/// What a learner has made of a step.
struct StepWork {
    std::string answer{};
    std::optional<Outcome> outcome{};
};

struct LessonWork {
    std::string learner{};
    std::vector<StepWork> steps{};
};

/// A step's result, as it turned out.
struct StepFinding {
    /// With its figures filled in. Empty if there are surprises, since it would then be untrue.
    std::string words{};
    /// Each claim that failed and each figure that is missing, as a sentence.
    std::vector<std::string> surprises{};
};

StepFinding resultOf(const LessonStep& step, const Figures& figures);

}  // namespace mantissa
