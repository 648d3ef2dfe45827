#pragma once

#include "app/jobs/training_job.h"
#include "app/window/background_job.h"
#include "widgets/compare/compare_page.h"

namespace mantissa {

/// Does the Compare page's slow work: reading the ticked runs, sweeping, and timing steps.
class CompareController : public QObject {
    Q_OBJECT

public:
    /// `request` gives what the Run button would train, and may throw InputError.
    CompareController(ComparePage& page, Path store, std::function<TrainingRequest()> request,
                      std::function<BackendChoice()> backend);

    void setStore(const Path& store) { store_ = store; }
    bool isSweeping() const { return sweeping_.isBusy(); }
    /// As the page's fields say.
    void sweep();

Q_SIGNALS:
    void storeChanged();
    /// With no runs if it failed or was stopped.
    void sweepEnded(const std::vector<int64_t>& runs);
    void failed(const QString& message);

private:
    void load();
    void measureTime();

    ComparePage& page_;
    Path store_;
    std::function<TrainingRequest()> request_;
    std::function<BackendChoice()> backend_;
    bool isStale_ = false;  // Runs are read only once the page is in sight.
    BackgroundJob loading_, sweeping_, timing_;
};

}  // namespace mantissa
