#include "app/window/preview_controller.h"

#include <QThread>

#include "app/window/project_files.h"
#include "engine/io/output_file.h"
#include "widgets/common/qt_strings.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

/// One single-threaded back end per core, since parallelising over images is faster than within each image.
PreviewBackends makeBackends(const BackendChoice& choice) {
    const auto cores = static_cast<size_t>(choice.threads > 0 ? choice.threads : QThread::idealThreadCount());
    PreviewBackends backends{makeBackend({choice.name, 1})};
    while (choice.name == "cpu" && backends.size() < std::min(cores, kPreviewSampleCount))
        backends.push_back(makeBackend({choice.name, 1}));
    return backends;
}

}  // namespace

PreviewController::PreviewController(PreviewPanel& panel, DiskWorker& disk, std::function<BackendChoice()> backend)
    : panel_(panel), disk_(disk), chooseBackend_(std::move(backend)) {
    connect(&panel, &PreviewPanel::changed, this, &PreviewController::refresh);
    connect(&panel, &PreviewPanel::saveRequested, this, &PreviewController::save);
    for (const BackgroundJob* job : {&loadJob_, &computeJob_}) {
        connect(job, &BackgroundJob::failed, this, [this](const std::string& message) {
            countJob_.cancel();
            panel_.setMessage(asSentence(message), true);
            refresh();
        });
    }
}

void PreviewController::reloadSamples() {
    sampleKey_.reset();
    refresh();
}

void PreviewController::refresh() {
    if (!panel_.isVisible()) return;
    PreviewRequest request = panel_.request();
    if (request.pipeline.nodes.empty()) {
        for (BackgroundJob* job : {&loadJob_, &computeJob_, &countJob_}) job->cancel();
        sampleKey_.reset();
        return panel_.setMessage(
            tr("This model takes no pictures. With an input of height × width × channels, what its "
               "preprocessing and augmentation layers do is shown here."),
            false);
    }
    if (const SampleKey key{request.pipeline.layers.front(), panel_.sampleChoice()}; sampleKey_ != key)
        return load(request.pipeline, key);
    // A running job is allowed to finish. Otherwise nothing would be shown while a slider keeps moving.
    if (!samples_ || computeJob_.isBusy()) return;
    request.samples = samples_;
    const BackendChoice choice = chooseBackend_();
    if (lastRequest_ != request || choice.name != lastBackend_.name) return compute(request, choice);
    if (!panel_.isDragging() && !countJob_.isBusy()) countLevels();
}

void PreviewController::load(const Graph& pipeline, const SampleKey& key) {
    sampleKey_ = key;
    samples_.reset();
    lastRequest_.reset();
    for (BackgroundJob* job : {&computeJob_, &countJob_}) job->cancel();
    panel_.setMessage(tr("Reading…"), false);
    loadJob_.start([this, pipeline, choice = key.choice](const Cancelled& cancelled) {
        return [this, samples = std::make_shared<const PreviewSamples>(loadSamples(pipeline, choice, cancelled))] {
            samples_ = samples;
            refresh();
        };
    });
}

void PreviewController::compute(const PreviewRequest& request, const BackendChoice& choice) {
    const std::shared_ptr<const Preview> previous =
        choice.name == lastBackend_.name ? panel_.grid().preview() : nullptr;
    if (!backends_ || choice.name != lastBackend_.name || choice.threads != lastBackend_.threads)
        backends_ = std::make_shared<PreviewBackends>();
    lastRequest_ = request;
    lastBackend_ = choice;
    countJob_.cancel();
    computeJob_.start([this, request, choice, previous, backends = backends_](const Cancelled&) {
        if (backends->empty()) *backends = makeBackends(choice);
        return [this, preview = std::make_shared<const Preview>(makePreview(request, *backends, previous.get()))] {
            show(preview);
        };
    });
}

void PreviewController::countLevels() {
    const std::shared_ptr<const Preview> shown = panel_.grid().preview();
    if (!shown || shown->hasLevels()) return;
    countJob_.start([this, shown](const Cancelled& cancelled) {
        const auto counted = std::make_shared<Preview>(*shown);
        counted->countLevels(cancelled);
        return [this, counted] { show(counted); };
    });
}

void PreviewController::show(std::shared_ptr<const Preview> preview) {
    panel_.setPreview(std::move(preview));
    refresh();
}

void PreviewController::save() {
    const std::shared_ptr<const Preview> shown = panel_.grid().preview();
    const Path path = askWhereToSave(panel_.window(), tr("Save Preview"), tr("PNG (*.png)"), "preview", "png");
    if (path.empty() || !shown) return;
    disk_.run([path, preview = std::make_shared<Preview>(*shown), imageZoom = panel_.grid().imageZoom(),
               font = panel_.font(), inputs = filesInUse(&panel_)] {
        preview->countLevels();
        OutputFile(path, FileKind::Png, inputs).write(previewAsPng(preview, imageZoom, font));
        return [] {};
    });
}

}  // namespace mantissa
