#pragma once

#include "app/jobs/training_request.h"

namespace mantissa {

/// Enters the runs of a TrainingJob in the store, or reopens those that it resumes. For as long as it exists, it holds
/// the lock that tells other processes that the runs are still training. Its functions throw InputError.
class RunRegistry {
public:
    /// What the store records about new runs, besides the request and the devices.
    struct NewRuns {
        const Project& requestedProject;  // The project before its model was adapted to the data.
        const Project& projectAsRun;
        const Experiment& experiment;
        const Batch& firstBatch;
        int64_t stepsPerEpoch;
        const std::string& dataDigest;
        const std::string& firstBatchDigest;
        const std::vector<std::string>& caveats;  // See LaunchSettings::caveats.
    };

    /// Both arguments must outlive the registry.
    RunRegistry(const TrainingRequest& request, const Devices& devices) : request_(request), devices_(devices) {}

    /// Adds a run for each variant. A fork starts with its parent's log and checkpoint.
    void registerRuns(const NewRuns& runs);
    /// Takes over the lock on the runs that the request resumes, and rewinds their logs to their checkpoints. Returns
    /// a notice for each run if this machine differs from the one that it began on.
    std::vector<Record> reopenRuns();

    /// The summary of each variant's run, as it was when it was registered or reopened.
    const std::vector<RunLog>& runs() const { return runs_; }
    std::vector<int64_t> ids() const;

private:
    std::string machineJson() const;
    LaunchSettings makeLaunch(const NewRuns& runs, size_t variant) const;
    RunInfo makeRunInfo(const NewRuns& runs, size_t variant, const LaunchSettings& launch) const;

    const TrainingRequest& request_;
    const Devices& devices_;
    std::vector<RunLog> runs_;
    std::shared_ptr<RunLock> runLock_;
};

}  // namespace mantissa
