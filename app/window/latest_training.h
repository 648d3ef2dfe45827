#pragma once

#include "app/jobs/training_request.h"
#include "app/window/document.h"

namespace mantissa {

/// The model that an export or a prediction takes.
struct ChosenModel {
    Project project;  // With one variant.
    /// As in "with the weights that run 3 trained".
    QString weights;
    /// Why they are not those that the user may expect. Empty if they are.
    QString caveat{};
    int64_t stepsPerEpoch = 0;  // Of the run that trained it, if one did.
};

/// Knows which runs have trained the open project, so that what leaves the window has their weights.
class LatestTraining {
public:
    explicit LatestTraining(const Document& document) : document_(document) {}

    /// A run is being started.
    void await(const TrainingRequest& request);
    void began(const std::vector<RunLog>& runs);
    void ended() { going_.reset(); }

    /// For that variant of the open project. The function reads the store, so call it off the window's thread. Throws
    /// an InputError while the project is being trained.
    std::function<ChosenModel()> modelFor(const Variant& variant) const;

private:
    /// The document when some runs began, and those runs, the latest first.
    struct Training {
        Path store{};
        int64_t generation = -1;
        Project project{};
        std::vector<RunInfo> runs{};
    };

    const Document& document_;
    Training latest_;
    std::optional<Training> going_;
};

}  // namespace mantissa
