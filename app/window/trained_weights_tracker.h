#pragma once

#include "app/jobs/training_request.h"
#include "app/window/document.h"

namespace mantissa {

/// The model to export or predict with, and where its weights came from.
struct ChosenModel {
    Project project;  // Has exactly one variant.
    /// A phrase for messages, such as "the weights of run 3 after step 500".
    QString weightsOrigin;
    /// Why the weights are not the ones that the user may expect. Empty if they are.
    QString caveat{};
    /// The steps per epoch of the run that trained the weights, or 0 if no run did.
    int64_t stepsPerEpoch = 0;
};

/// Tracks which runs have trained the open project, so that exports and predictions use their weights.
class TrainedWeightsTracker {
public:
    explicit TrainedWeightsTracker(const Document& document) : document_(document) {}

    void onRunsRequested(const TrainingRequest& request);
    void onRunsStarted(const std::vector<RunLog>& runs);
    void onRunsEnded() { inProgress_.reset(); }

    /// Returns a function that loads that variant of the open project with its latest weights. The function reads the
    /// store, so call it off the GUI thread. Throws InputError while the project is being trained.
    std::function<ChosenModel()> modelFor(const Variant& variant) const;

private:
    /// The document as it was when training began, and the runs that have trained it, latest first.
    struct Training {
        Path store{};
        int64_t generation = -1;
        Project project{};
        std::vector<RunInfo> runs{};
    };

    const Document& document_;
    Training latest_;
    std::optional<Training> inProgress_;
};

}  // namespace mantissa
