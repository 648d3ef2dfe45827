#pragma once

#include "widgets/editor_state.h"
#include "widgets/train/next_step.h"

namespace mantissa {

class CompareController;
class Pages;
class ProjectController;
class TrainingController;

/// Carries out what the buttons on the Train page's verdict cards and findings offer.
class NextStepController : public QObject {
    Q_OBJECT

public:
    NextStepController(EditorState& editor, ProjectController& project, TrainingController& training,
                       CompareController& compare, Pages& pages);

private:
    void take(size_t index, const NextStep& step);
    /// Makes the run's variant the one that the editor shows. If the open project lacks it, says so and returns false.
    bool showVariantOf(const RunInfo& run);
    void showLayer(size_t index, const std::string& layer);
    void tryRemedy(const NextStep& step);

    EditorState& editor_;
    ProjectController& project_;
    TrainingController& training_;
    CompareController& compare_;
    Pages& pages_;
};

}  // namespace mantissa
