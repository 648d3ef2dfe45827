// Wires up probes, fixes, comparisons and advice.

#include "app/window/main_window.h"
#include "engine/runs/explanation.h"

namespace mantissa {

void MainWindow::connectInsight() {
    ProbePanel* const probes = &train_->probes();
    const auto select = [this](const std::string& layer) {
        if (editor_.project().graph.findLayer(layer) != nullptr) editor_.selectLayers({layer});
    };
    connect(probes, &ProbePanel::layerChosen, this, select);
    connect(compare_, &ComparePage::layerChosen, this, select);
    connect(&editor_, &EditorState::selectionChanged, probes, [this, probes] {
        if (const std::vector<std::string> layers = editor_.selectedLayers(); !layers.empty())
            probes->chooseLayer(layers.front());
    });
    connect(probes, &ProbePanel::probeShown, this, [this](const RunLog* run, const ProbeRecord* probe) {
        if (probe == nullptr || qs(run->info.title) != titleOf(editor_.project())) return editor_.setProbe({}, {});
        editor_.setProbe(*probe,
                         tr("Run %1, step %L2, %3").arg(run->info.id).arg(probe->step).arg(qs(run->info.label())));
    });
    connect(train_, &TrainPage::fixRequested, this, &MainWindow::fix);
    connect(train_, &TrainPage::keepRequested, this, [this](const RunLog& run) {
        const std::vector<Variant>& variants = document_.project().variants;
        const auto original = std::ranges::find(variants, run.info.variant, &Variant::name);
        if (auto fixed = fixedVariant(run, original == variants.end() ? LossScaleSettings{} : original->lossScale))
            keepVariant(std::move(*fixed));
    });
    connect(advise_, &AdvisePage::keepRequested, this, &MainWindow::keepVariant);

    connect(&store_, &StoredRuns::listed, &compare_->picker(), &RunPicker::setRuns);
    connect(&comparisons_, &CompareController::storeChanged, &store_, &StoredRuns::list);
    connect(&comparisons_, &CompareController::failed, problem_, &ProblemBar::setMessage);
    connect(compare_, &ComparePage::failed, problem_, &ProblemBar::setMessage);
    connect(&session_, &RunSession::stateChanged, this, [this](RunState state) {
        const std::vector<int64_t> ids = shownRuns();
        if (state == RunState::Idle && !ids.empty()) compare_->picker().choose(ids);
    });
}

void MainWindow::fix(size_t run, const EventRecord& event) {
    const RunLog& log = train_->runs().at(run);
    if (runState() != RunState::Idle) {
        if (log.tally.status != RunStatus::Running || runState() == RunState::Stopping) return;
        session_.change({.mends = {{run, event.layer}}});
        return session_.resume();
    }
    if (log.tally.status == RunStatus::Running)
        return problem_->setMessage(
            tr("Another process is still training this run. It can be fixed here once it has ended."));
    const std::optional<int64_t> step = log.overflowSnapshotFor(event);
    if (!step) return;
    goOn([path = store_.path(), id = log.info.id, step = *step, backend = BackendChoice{runBar_->backend()}] {
        return requestToMend(path, id, step, backend);
    });
}

void MainWindow::keepVariant(Variant variant) {
    // A project opens with its first variant ticked.
    if (!editor_.addVariant(tr("Add Variant"), std::move(variant), EditorState::Place::First)) return;
    runBar_->tickOnly({editor_.variant().name});
    showPage(model_);
}

}  // namespace mantissa
