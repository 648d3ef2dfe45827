#include "app/window/advise_controller.h"

#include "app/jobs/investigations.h"

namespace mantissa {

AdviseController::AdviseController(EditorState& editor, AdvisePage& page, std::function<BackendChoice()> backend)
    : editor_(editor), page_(page), backend_(std::move(backend)) {
    connect(&page.jobBar(), &JobBar::startRequested, this, &AdviseController::start);
    job_.reportTo(page.jobBar(), tr("Cancelled."));
    connect(&editor, &EditorState::startedOver, this, [this] {
        job_.cancel();
        page_.jobBar().showIdle();
        page_.clear();
    });
}

void AdviseController::start() {
    Project project = editor_.project();
    if (const auto fault = whyRefused([&] { project.variants = {page_.target()}; }))
        return page_.jobBar().showIdle(asSentence(*fault), true);
    page_.clear();
    page_.jobBar().showProgress(tr("Training float32, once no run is using the processor…"));
    job_.start([this, project, limits = page_.limits(), backend = backend_()](const Cancelled& cancelled) {
        const Advice advice =
            adviseOn(project, limits, backend, cancelled, [&](const std::string& words, double share) {
                job_.post(cancelled, [this, words, share] {
                    page_.addTrial(qs(words));
                    page_.jobBar().showProgress(tr("Searching. The bar is the time budget."), share);
                });
            });
        return [this, advice] {
            page_.jobBar().showIdle();
            page_.showAdvice(advice);
        };
    });
}

}  // namespace mantissa
