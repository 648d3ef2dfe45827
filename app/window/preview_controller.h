#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "app/window/disk_worker.h"
#include "widgets/preview/preview_panel.h"

namespace mantissa {

/// Keeps the augmentation preview up to date while it is visible.
class PreviewController : public QObject {
    Q_OBJECT

public:
    PreviewController(PreviewPanel& panel, DiskWorker& disk, std::function<BackendChoice()> backend);

    /// Call this when the data files may have changed on disk.
    void reloadSamples();

private:
    /// Everything that the samples depend on. They are loaded again when it changes.
    struct SampleKey {
        Layer input;
        PreviewSampleSource choice;

        bool operator==(const SampleKey&) const = default;
    };

    void refresh();
    void load(const Graph& pipeline, const SampleKey& key);
    void compute(const PreviewRequest& request, const BackendChoice& choice);
    void countLevels();
    void show(std::shared_ptr<const Preview> preview);
    void save();

    PreviewPanel& panel_;
    DiskWorker& disk_;
    std::function<BackendChoice()> chooseBackend_;
    std::optional<SampleKey> sampleKey_;
    std::shared_ptr<const PreviewSamples> samples_;
    std::optional<PreviewRequest> lastRequest_;
    BackendChoice lastBackend_;
    /// Used only by `computeJob_`, which creates them on first use.
    std::shared_ptr<PreviewBackends> backends_;
    BackgroundJob loadJob_, computeJob_, countJob_;
};

}  // namespace mantissa
