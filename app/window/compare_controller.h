#pragma once

#include "app/jobs/training_job.h"
#include "app/window/background_job.h"
#include "widgets/compare/compare_page.h"

namespace mantissa {

/// Does the Compare page's background work: loading the ticked runs, running sweeps, and profiling steps.
class CompareController : public QObject {
    Q_OBJECT

public:
    /// `request` returns what the Run button would train, and may throw InputError.
    CompareController(ComparePage& page, Path store, std::function<TrainingRequest()> request,
                      std::function<BackendChoice()> backend);

    void setStore(const Path& store) { store_ = store; }
    bool isSweeping() const { return sweepJob_.isBusy(); }
    /// Starts a sweep with the seeds and the variation entered on the page.
    void sweep();

Q_SIGNALS:
    void storeChanged();
    /// `runs` is empty if the sweep failed or was stopped.
    void sweepEnded(const std::vector<int64_t>& runs);
    void failed(const QString& message);

private:
    void load();
    void profile();

    ComparePage& page_;
    Path store_;
    std::function<TrainingRequest()> request_;
    std::function<BackendChoice()> backend_;
    bool isStale_ = false;  // The ticked runs have changed. They are loaded only once the page is visible.
    BackgroundJob loadJob_, sweepJob_, profileJob_;
};

}  // namespace mantissa
