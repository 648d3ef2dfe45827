#pragma once

#include "engine/numerics/loss_scaler.h"
#include "engine/training/records.h"

namespace mantissa {

/// One change to a run on the way, in brief.
struct ChangeSummary {
    enum class Kind { Widened, Policy, LearningRate, LossScale, Data };

    int64_t afterStep = 0;
    Kind kind = Kind::Policy;
    PolicySummary policy{};  // From then on.
};

/// What is known of a run when it starts, and what has been done to it since.
struct RunInfo {
    int64_t id = 0;
    int64_t experiment = 0;  // The id of the first run that it was trained beside, or its own.
    std::string started{};   // ISO 8601, in UTC.
    std::string title{};
    std::string variant{};
    PolicySummary policy{};  // The one that it began with. People are shown describePolicy().
    std::string backend{};
    Arithmetic arithmetic{};
    LossScaleMode scaling = LossScaleMode::Off;
    bool hasTwin = false;
    int64_t plannedSteps = 0;
    int64_t stepsPerEpoch = 1;
    int64_t batchSize = 1;
    /// Bytes in training, as the formats would take them on hardware that has them.
    std::optional<double> memory{}, twinMemory{};
    /// Of its settings, its starting weights and its data's content, so that it need not be run twice.
    std::string fingerprint{};
    int64_t parent = 0;  // The run that it took up or was forked from, if any.
    /// What its user has called it and said of it since.
    std::string name{}, note{};
    std::vector<ChangeSummary> changes{};

    /// Its name, or else its variant's.
    const std::string& plainName() const { return name.empty() ? variant : name; }
    /// " (widened)" or " (changed)" if the run was, else empty.
    std::string changeSuffix() const;
    std::string label() const { return plainName() + changeSuffix(); }
    /// Such as "mixed_float16, widened after step 3".
    std::string describePolicy() const;
    /// After its last change.
    const PolicySummary& latestPolicy() const { return changes.empty() ? policy : changes.back().policy; }
    /// Ignores an event that is no change.
    void noteChange(const EventRecord& event);
};

/// What a run was started with beside its project, so that it can be resumed and repeated.
struct Launch {
    bool twin = true, probes = true;
    std::string backend{};
    int64_t threads = 0;  // Of the CPU back end, over all replicas.
    bool threadsWereChosen = false;
    int64_t workers = 1;
    int64_t stepsPerExecution = 0;
    int64_t checkpointEvery = 0;
    /// Of all the data's content. The first release kept only that of its length and first batch.
    std::optional<std::string> dataDigest{};
    std::string firstBatchDigest{}, weightsDigest{};
    /// By the step after which each is due.
    std::map<int64_t, Change> changes{};
    /// As it was typed, and where. Empty for the window.
    std::string command{}, folder{};
    /// The files that it and its project read, which no later output of it may replace.
    std::vector<std::string> inputs{};
    /// Why training its project from the start, with its changes, would not repeat it. Each ends the sentence
    /// "That differs from this run".
    std::vector<std::string> caveats{};
};

/// A run so far. One that is read for a list has only its last validation, and no steps, events, probes or answers.
struct RunLog {
    RunInfo info;
    EndRecord tally{};
    std::vector<StepRecord> steps{};
    std::vector<ValidationRecord> validations{};
    std::vector<EventRecord> events{};
    std::vector<ProbeRecord> probes{};
    AnswersRecord answers{};
    /// The step of each checkpoint, by the layer that was at fault.
    std::multimap<std::string, int64_t> overflowSnapshots{};
    std::optional<int64_t> checkpointStep{};
    /// As the store had it.
    bool canResume = false;

    /// The checkpoint from which the fault in this event can be mended, once the run has ended.
    std::optional<int64_t> overflowSnapshotFor(const EventRecord& event) const;
    /// Whether its policies or its learning rate were changed on the way.
    bool wasChanged() const { return !info.changes.empty(); }
    /// Whether every layer was in float32 from start to end.
    bool isPlainFloat32() const { return info.policy.isPlainFloat32() && !wasChanged(); }
    /// The last at or before that step, or else the first. Null if there are none.
    const ProbeRecord* probeAt(int64_t step) const;
    void append(const Record& record);
    /// Its steps, validations, probes and events, each kind in its order.
    std::vector<Record> records(size_t variant) const;
};

/// Accuracy if the validation has any, else its loss.
const Metric& headlineMetric(const ValidationRecord& validation);

}  // namespace mantissa
