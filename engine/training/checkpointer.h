#pragma once

#include "engine/training/run_group.h"

namespace mantissa {

/// Decides when an experiment is checkpointed, captures its state, and restores it. Users know a checkpoint as a
/// "backup", after Keras's BackupAndRestore.
class Checkpointer {
public:
    /// Without a rule, it saves nothing. `probes` is the Prober's schedule, whose state is saved too.
    Checkpointer(std::optional<CheckpointRule> rule, RunGroup& group, std::optional<ProbeSchedule>& probes)
        : rule_(rule), group_(group), probes_(probes) {}

    void startTimer();
    /// Whether a checkpoint is due after this step. Every worker must ask, as they agree on the answer.
    bool isDue(int64_t step, ReplicaGroup& workers) const;
    /// Whether a run that ends in this way gets a last checkpoint.
    bool savesAtEnd(RunStatus status) const { return rule_ && (status == RunStatus::Stopped || rule_->whenEnded); }
    /// Sends the checkpoints of these variants as one record. No step may be queued.
    void save(const std::vector<size_t>& variants, const RecordSink& sink);
    /// Takes a checkpoint for each variant, all from one step. Throws InputError if one does not fit the model.
    void restore(const std::vector<Checkpoint>& checkpoints, BatchSource& source);

private:
    std::optional<CheckpointRule> rule_;
    RunGroup& group_;
    std::optional<ProbeSchedule>& probes_;
    double dueAt_ = 0;  // On the clock of nowInMilliseconds().
};

}  // namespace mantissa
