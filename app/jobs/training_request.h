#pragma once

#include "app/jobs/backends.h"
#include "app/jobs/mpi_job.h"
#include "engine/project/project.h"
#include "engine/runs/store/store.h"
#include "engine/training/experiment.h"
#include "engine/training/run_changes.h"

namespace mantissa {

/// What a fix starts from: a stored run, and its snapshot from just before a step that overflowed.
struct FixSource {
    RunLog parent;
    OverflowSnapshot overflowSnapshot;
};

/// What `resume` or `fork` starts from: stored runs and their checkpoints. A fork has one run, which is its parent.
struct ResumeSource {
    /// The summary of each variant's run. Under MPI, only rank 0 has `runs`, `machine` and `runLock`.
    std::vector<RunLog> runs{};
    std::string machine{};  // JSON that describes the machine on which the runs began.
    std::shared_ptr<RunLock> runLock{};
    /// One checkpoint for each variant. It is empty if the runs were killed before their first, and so start again.
    std::vector<Checkpoint> checkpoints{};
    bool isFork = false;

    int64_t step() const { return checkpoints.empty() ? 0 : checkpoints.front().step(); }
};

/// Everything that a TrainingJob is asked to do.
struct TrainingRequest {
    Project project;  // It has only the variants that are to run.
    Path store;
    BackendChoice backend{};
    bool twin = true;
    Cancelled cancelled{};
    int64_t stepsPerExecution = 0;  // See Experiment::Setup.
    bool probes = true;
    std::shared_ptr<const FixSource> fixFrom{};  // Null unless this is a fix.
    std::shared_ptr<ResumeSource> resumeFrom{};  // Null unless this resumes or forks.
    PlannedChanges changes{};
    CheckpointRule checkpoints{};
    std::string command{};  // The command line as it was typed. It is empty for the window.
    MpiJob* mpi = nullptr;
    /// The options of the stored run that this one resumes, forks or fixes.
    std::optional<LaunchSettings> originalLaunch{};
    /// digestOfData() of the project's data, if the caller has just computed it. It saves reading the data again.
    std::optional<std::string> knownDataDigest{};
    bool waitsItsTurn = true;  // See Experiment::Setup.
};

// Each of these throws InputError. Whatever `backend` leaves open is taken from the stored run.

/// Returns a request for a new run that has the stored run's history up to that overflow snapshot, promotes the layers
/// that overflow, and trains on.
TrainingRequest requestToFixAtStep(const Path& store, int64_t run, int64_t overflowSnapshotStep,
                                   const BackendChoice& backend);

/// Returns a request to resume that run, together with the other variants of its experiment that stopped at the same
/// checkpoint.
TrainingRequest requestToResume(const Path& store, const std::string& run, const BackendChoice& backend,
                                MpiJob* mpi = nullptr);

/// Returns a request for a new run that has the stored run's history up to its checkpoint, and the changes that were
/// still planned for it. The caller may then raise the number of steps or epochs.
TrainingRequest requestToFork(const Path& store, const std::string& run, const BackendChoice& backend,
                              MpiJob* mpi = nullptr);
/// Sets the policies that a fork continues under, and names its variant after them.
void setForkPolicies(TrainingRequest& request, const Policies& policies);

/// Points a request that continues a stored run at the data's new location. The fitted preprocessing is kept.
void moveData(TrainingRequest& request, const DataSpec& source);

}  // namespace mantissa
