#pragma once

// A lesson's steps without the window. Each function throws InputError.

#include "app/jobs/training_job.h"
#include "app/lessons/work.h"

namespace mantissa {

/// Of the test chart at its full size, as the window shows it in a lesson.
Outcome outcomeOf(const ShowPreview& show, const Project& project, const BackendChoice& backend);

/// For the first of these runs that has an overflow which widening may cure.
TrainingRequest requestToFix(const Path& store, const std::vector<int64_t>& runs, const BackendChoice& backend);

class LessonJob {
public:
    /// `like` has the lesson's project, and says where and how to train.
    explicit LessonJob(TrainingRequest like) : like_(std::move(like)) {}

    /// Empty for a step without an action.
    std::optional<Outcome> carryOut(const LessonStep& step);

private:
    Outcome train(TrainingRequest request);
    Outcome ofRuns(const std::vector<int64_t>& ids) const;

    TrainingRequest like_;
    std::vector<int64_t> trained_;
};

}  // namespace mantissa
