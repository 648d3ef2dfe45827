#pragma once

// Runs the actions of a lesson's steps without the window. Each function throws InputError.

#include "app/jobs/training_job.h"
#include "app/lessons/claims.h"

namespace mantissa {

/// Previews the image pipeline on the full-size test chart, as the window does in a lesson, and measures the result.
ActionOutcome evaluateAction(const ShowPreview& show, const Project& project, const BackendChoice& backend);

/// Returns a request to fix the first of these runs that has an overflow which a wider policy may cure.
TrainingRequest requestToFixFirstOverflow(const Path& store, const std::vector<int64_t>& runs,
                                          const BackendChoice& backend);

/// Runs a lesson's steps in order. A step's settings stay in force for the later steps.
class LessonJob {
public:
    /// `base` has the lesson's project, and says where and how to train.
    explicit LessonJob(TrainingRequest base) : base_(std::move(base)) {}

    /// Applies the step's settings and runs its action. Returns nullopt if it has no action.
    std::optional<ActionOutcome> runStep(const LessonStep& step);

private:
    ActionOutcome train(TrainingRequest request);
    ActionOutcome measureStoredRuns(const std::vector<int64_t>& ids) const;

    TrainingRequest base_;
    std::vector<int64_t> trainedRuns_;  // The runs of the latest step that trained or fixed.
};

}  // namespace mantissa
