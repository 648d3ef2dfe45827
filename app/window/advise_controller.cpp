#include "app/window/advise_controller.h"

#include "app/jobs/advise_and_profile.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

AdviseController::AdviseController(EditorState& editor, AdvisePage& page, std::function<BackendChoice()> backend)
    : editor_(editor), page_(page), backend_(std::move(backend)) {
    connect(&page.jobBar(), &JobBar::startRequested, this, &AdviseController::start);
    job_.connectTo(page.jobBar(), tr("Cancelled."));
    connect(&editor, &EditorState::projectReplaced, this, [this] {
        job_.cancel();
        page_.jobBar().showIdle();
        page_.clear();
    });
}

void AdviseController::start() {
    Project project = editor_.project();
    if (const auto error = whyRefused([&] { project.variants = {page_.target()}; }))
        return page_.jobBar().showIdle(asSentence(*error), true);
    page_.clear();
    page_.jobBar().showProgress(tr("Trying the policy, once no run is using the processor…"));
    job_.start([this, project, question = AdviceQuestion{page_.limits(), page_.isAboutInference()},
                backend = backend_()](const Cancelled& cancelled) {
        const Advice advice =
            adviseProject(project, question, backend, cancelled, [&](const std::string& message, double fraction) {
                job_.post(cancelled, [this, message, fraction] {
                    page_.addCandidateRun(qs(message));
                    page_.jobBar().showProgress(tr("Searching. The bar is the time budget."), fraction);
                });
            });
        return [this, advice] {
            page_.jobBar().showIdle();
            page_.showAdvice(advice);
        };
    });
}

}  // namespace mantissa
