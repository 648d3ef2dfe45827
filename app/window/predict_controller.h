#pragma once

#include "app/jobs/backends.h"
#include "app/jobs/prediction.h"
#include "app/window/background_job.h"
#include "widgets/editor_state.h"

namespace mantissa {

class Pages;
class TrainingController;

/// Keeps the Predict page on the Train page's runs, and tries an input under each one's trained weights.
class PredictController : public QObject {
    Q_OBJECT

public:
    PredictController(const EditorState& editor, const TrainingController& training, Pages& pages,
                      std::function<BackendChoice()> backend);

private:
    void refresh();
    void tryInput(const TrialInput& input);

    const EditorState& editor_;
    const TrainingController& training_;
    Pages& pages_;
    std::function<BackendChoice()> backend_;
    /// The data that the page shows, and each run's id and steps, or -1 for the steps of one that is training.
    std::pair<const DataSummary*, std::vector<std::pair<int64_t, int64_t>>> shown_;
    BackgroundJob job_;
};

}  // namespace mantissa
