#pragma once

#include "app/jobs/backends.h"
#include "app/jobs/mpi_job.h"
#include "engine/project/project.h"
#include "engine/runs/store/store.h"
#include "engine/training/changes.h"
#include "engine/training/experiment.h"

namespace mantissa {

/// A stored run, and the checkpoint from which it is to be mended and carried on.
struct TakenUp {
    RunLog parent;
    OverflowSnapshot overflowSnapshot;
};

/// Stored runs that go on from their backups, or the one whose backup a new run begins from.
struct Resumed {
    /// By variant, as a list has them. Only the first worker has these, the machine and the claim.
    std::vector<RunLog> runs{};
    std::string machine{};
    std::shared_ptr<RunClaim> claim{};
    /// Empty if they were killed before their first, and so start again.
    std::vector<Checkpoint> checkpoints{};
    bool forks = false;

    int64_t step() const { return checkpoints.empty() ? 0 : checkpoints.front().step(); }
};

struct TrainingRequest {
    Project project;  // With only the variants that are to run.
    Path store;
    BackendChoice backend{};
    bool twin = true;
    Cancelled cancelled{};
    int64_t stepsPerExecution = 0;  // See Experiment::Setup.
    bool probes = true;
    std::shared_ptr<const TakenUp> takenUp{};
    std::shared_ptr<Resumed> resumed{};
    PlannedChanges changes{};
    CheckpointRule checkpoints{};
    std::string command{};  // As it was typed, if it was.
    MpiJob* mpi = nullptr;
    /// That of the run which this one resumes, forks or fixes.
    std::optional<Launch> earlier{};
    /// digestOfData() of the project's data, if the caller has just computed it. It saves reading the data again.
    std::optional<std::string> knownDataDigest{};
};

// Each of these throws InputError. Where `backend` leaves something open, it is as the run had it.

/// For a new run that has the stored one's history up to that checkpoint.
TrainingRequest requestToMend(const Path& store, int64_t run, int64_t overflowSnapshotStep,
                              const BackendChoice& backend);

/// For that run, and for those that were trained beside it and broke off with it.
TrainingRequest requestToResume(const Path& store, const std::string& run, const BackendChoice& backend,
                                MpiJob* mpi = nullptr);

/// For a new run that has the stored one's history up to its backup, and the changes that it had still to come.
/// Its recipe may then be made longer.
TrainingRequest requestToFork(const Path& store, const std::string& run, const BackendChoice& backend,
                              MpiJob* mpi = nullptr);
/// What such a run goes on under.
void setForkPolicies(TrainingRequest& request, const Policies& policies);

/// Names another place for the data of a request that goes on from a stored run. The model keeps its coding.
void moveData(TrainingRequest& request, const DataSpec& source);

}  // namespace mantissa
