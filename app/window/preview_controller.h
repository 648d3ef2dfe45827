#pragma once

#include "app/jobs/backends.h"
#include "app/window/background_job.h"
#include "app/window/disk_worker.h"
#include "widgets/preview/preview_panel.h"

namespace mantissa {

/// Keeps the augmentation preview up to date while it is in sight.
class PreviewController : public QObject {
    Q_OBJECT

public:
    PreviewController(PreviewPanel& panel, DiskWorker& disk, std::function<BackendChoice()> backend);

    /// The files may have changed.
    void readAgain();

private:
    /// What the samples depend on.
    struct SampleKey {
        Layer input;
        SampleChoice choice;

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
    std::optional<SampleKey> sampled_;
    std::shared_ptr<const Samples> samples_;
    std::optional<PreviewRequest> asked_;
    BackendChoice choice_;
    /// Only `computing_` uses them, and makes them when they are first needed.
    std::shared_ptr<Backends> backends_;
    BackgroundJob loading_, computing_, counting_;
};

}  // namespace mantissa
