#pragma once

#include "engine/diagnostics/run_monitor.h"
#include "engine/diagnostics/verdict/evidence_log.h"
#include "engine/runs/run_log.h"
#include "engine/runs/watched/log_entries.h"

namespace mantissa {

/// Turns the log of one watched job into the records of a run, with the causes, findings and forecasts that a run of
/// the engine would have.
class WatchedRun {
public:
    explicit WatchedRun(JobHeader job) : job_(std::move(job)) {}

    /// These are what Store::begin() takes. The project has the job's policy, and no layers.
    RunInfo info() const;
    std::string projectJson() const;
    std::string machineJson() const;
    int64_t steps() const { return std::ssize(steps_); }

    std::vector<Record> add(const LoggedStep& step);
    Record add(const ValidationRecord& validation);
    Record add(const JobNotice& notice) const;
    /// Returns the totals and the evidence so far. The status is Running for a job that has not ended.
    EndRecord totals(const JobEnd& end) const;

private:
    std::vector<EventRecord> eventsOf(const LoggedStep& step);
    /// A job that did not say how long it is may go on for any time.
    int64_t horizon() const;

    JobHeader job_;
    std::vector<StepRecord> steps_;
    RunMonitor monitor_;
    EvidenceLog evidence_;
    /// The message of the first fault that was applied since the loss was last finite.
    std::string appliedFault_;
    std::optional<Cause> lastCause_;
};

}  // namespace mantissa
