#pragma once

#include "engine/numerics/loss_scaler.h"
#include "engine/training/records.h"

namespace mantissa {

/// One change that was made to a run during training, as lists of runs show it.
struct ChangeSummary {
    enum class Kind { Widened, Policy, LearningRate, LossScale, Data };

    int64_t afterStep = 0;
    Kind kind = Kind::Policy;
    PolicySummary policy{};  // The policy after the change.
};

/// The fingerprint of a watched job's run is this and the job's id.
inline constexpr std::string_view kWatchedJobPrefix = "watched:";

/// What is known of a run when it starts, and what has been done to it since.
struct RunInfo {
    int64_t id = 0;
    int64_t experiment = 0;  // The id of the first run that it was trained beside, or its own.
    std::string started{};   // ISO 8601, in UTC.
    std::string title{};
    std::string variant{};
    PolicySummary policy{};  // The policy that it began with. Show people describePolicy().
    std::string backend{};
    Arithmetic arithmetic{};
    LossScaleMode scaling = LossScaleMode::Off;
    bool hasTwin = false;
    int64_t plannedSteps = 0;  // 0 for a watched job that did not say.
    int64_t stepsPerEpoch = 1;
    int64_t batchSize = 1;
    /// The bytes that training would need on hardware that has the run's formats, and the same for its twin.
    std::optional<double> memory{}, twinMemory{};
    /// A hash of the settings, the starting weights and the data's content. A sweep uses it to skip finished runs.
    std::string fingerprint{};
    int64_t parent = 0;  // The run that it was forked from, or whose overflow snapshot it began from, or 0.
    /// The name and the note that the user has given the run.
    std::string name{}, note{};
    std::vector<ChangeSummary> changes{};
    std::optional<int64_t> seed{};  // Known only for a run that was read from the store.

    /// Whether it is a job that ran in PyTorch or Keras. The store has its log, but neither its model nor its data.
    bool isWatched() const { return fingerprint.starts_with(kWatchedJobPrefix); }
    /// Throws InputError for a watched job.
    void requireModel() const;
    /// Returns the run's name, or else its variant's.
    const std::string& plainName() const { return name.empty() ? variant : name; }
    /// Returns " (widened)" for a run that was fixed, " (changed)" for any other that was changed, or else "".
    std::string changeSuffix() const;
    std::string label() const { return plainName() + changeSuffix(); }
    /// Returns a phrase such as "mixed_float16, widened after step 3".
    std::string describePolicy() const;
    /// Returns the policy after the last change.
    const PolicySummary& latestPolicy() const { return changes.empty() ? policy : changes.back().policy; }
    /// Adds the event to `changes`, if it is a change or a fix.
    void recordChange(const EventRecord& event);
};

/// The options that a run was started with, apart from its project. They let it be resumed and repeated.
struct LaunchSettings {
    bool twin = true, probes = true;
    std::string backend{};
    int64_t threads = 0;             // The CPU back end's threads, over all replicas.
    bool threadsWereChosen = false;  // Whether the user gave that number.
    int64_t workers = 1;             // MPI processes.
    int64_t stepsPerExecution = 0;
    int64_t checkpointEvery = 0;
    /// A hash of all the data. Runs saved by the first release have only firstBatchDigest, which covers the data's
    /// length and its first batch.
    std::optional<std::string> dataDigest{};
    std::string firstBatchDigest{}, weightsDigest{};
    /// The planned changes, by the step after which each is due.
    std::map<int64_t, Change> changes{};
    /// The command line as it was typed, and its working directory. They are empty for a run started in the window.
    std::string command{}, folder{};
    /// The files that the run and its project read. No later output of the run may overwrite them.
    std::vector<std::string> inputs{};
    /// The reasons why training the project from the start, with the same changes, would not repeat the run. Each
    /// completes the sentence "That differs from this run ...".
    std::vector<std::string> caveats{};
};

/// All that a run has recorded so far, like Keras's History. A summary, from Store::summary() or Store::list(), has
/// only the last validation, and no steps, events, probes or predictions.
struct RunLog {
    RunInfo info;
    EndRecord totals{};
    std::vector<StepRecord> steps{};
    std::vector<ValidationRecord> validations{};
    std::vector<EventRecord> events{};
    std::vector<ProbeRecord> probes{};
    PredictionsRecord predictions{};
    /// The step of each overflow snapshot, by the layer that overflowed.
    std::multimap<std::string, int64_t> overflowSnapshots{};
    /// The step of the run's latest checkpoint, if it has one.
    std::optional<int64_t> checkpointStep{};
    /// Whether the run could be resumed when it was read from the store.
    bool canResume = false;

    /// Returns the step of the overflow snapshot from which this event's overflow can be fixed after the run has ended.
    std::optional<int64_t> overflowSnapshotFor(const EventRecord& event) const;
    /// Whether its policies, learning rate, loss scale or data were changed during training.
    bool wasChanged() const { return !info.changes.empty(); }
    /// Whether every layer was in float32 from start to end.
    bool isPlainFloat32() const { return info.policy.isPlainFloat32() && !wasChanged(); }
    /// Returns the last probe at or before `step`, or else the first probe. Returns null if there are none.
    const ProbeRecord* probeAt(int64_t step) const;
    /// Returns the last probe up to that step that has figures for the recipe of that name, or else the first that has.
    const ProbeRecord* probeOfRecipe(const std::string& recipe, int64_t step) const;
    void append(const Record& record);
    /// Returns all the steps, then the validations, the probes and the events, as replayed records of `variant`.
    std::vector<Record> records(size_t variant) const;
};

/// Returns the validation's first accuracy, or its loss if it has none.
const Metric& headlineMetric(const ValidationRecord& validation);
/// Likewise, but for a regression it returns the mean absolute error, which is in the target's own units.
const Metric& mostReadableMetric(const ValidationRecord& validation);

}  // namespace mantissa
