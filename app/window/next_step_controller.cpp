#include "app/window/next_step_controller.h"

#include "app/window/compare_controller.h"
#include "app/window/pages.h"
#include "app/window/project_controller.h"
#include "app/window/training_controller.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

NextStepController::NextStepController(EditorState& editor, ProjectController& project, TrainingController& training,
                                       CompareController& compare, Pages& pages)
    : editor_(editor), project_(project), training_(training), compare_(compare), pages_(pages) {
    connect(pages.train, &TrainPage::nextStepRequested, this, &NextStepController::take);
    connect(pages.train, &TrainPage::layerRequested, this, &NextStepController::showLayer);
}

bool NextStepController::showVariantOf(const RunInfo& run) {
    const std::vector<Variant>& variants = editor_.project().variants;
    const auto variant = std::ranges::find(variants, run.variant, &Variant::name);
    if (variant == variants.end() || !editor_.isOfThisProject(run)) {
        project_.showRefusal(tr("Run %1 is of “%2” in “%3”, which is not open. Open its project from the Start page.")
                                 .arg(QString::number(run.id), qs(run.variant), qs(run.title)));
        return false;
    }
    editor_.showVariant(variant - variants.begin());
    return true;
}

void NextStepController::showLayer(size_t index, const std::string& layer) {
    const RunInfo run = pages_.train->runs().at(index).info;
    // The Train page's own tree has gone to the layer, whichever project is open.
    if (!editor_.isOfThisProject(run) || !showVariantOf(run)) return;
    pages_.show(pages_.model);
    editor_.selectLayers({layer});
}

void NextStepController::take(size_t index, const NextStep& step) {
    using enum NextStep::Kind;
    const RunLog& run = pages_.train->runs().at(index);
    switch (step.kind) {
        case Fix: return training_.fixOverflow(index, step.event);
        case KeepFix: return project_.keepFixedVariant(run);
        case Resume: return training_.resume(run.info.id);
        case TryRemedy: return showVariantOf(run.info) ? tryRemedy(step) : void();
        case Advise: return showVariantOf(run.info) ? pages_.show(pages_.advise) : void();
        case EditSettings: return showVariantOf(run.info) ? pages_.show(pages_.model) : void();
        case TrainSeeds: break;
    }
    if (!showVariantOf(run.info)) return;
    pages_.show(pages_.compare);
    if (compare_.isSweeping()) return;
    training_.selectVariants({editor_.variant().name});
    pages_.compare->picker().setSweep(step.seeds, "");
    compare_.sweep();
}

void NextStepController::tryRemedy(const NextStep& step) {
    std::optional<Variant> cured = withRemedy(editor_.variant(), step.remedy, step.event.layer);
    if (!cured || !training_.isIdle()) return;
    cured->name += " fixed";
    if (project_.keepVariant(std::move(*cured))) training_.startNewRun(false);
}

}  // namespace mantissa
