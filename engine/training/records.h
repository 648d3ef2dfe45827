#pragma once

// The records that an experiment reports, and that the store keeps.

#include <memory>
#include <optional>
#include <variant>

#include "engine/diagnostics/probes/probe_record.h"
#include "engine/diagnostics/verdict/evidence.h"
#include "engine/training/events.h"
#include "engine/training/metrics.h"
#include "engine/training/overflow_snapshot.h"

namespace mantissa {

struct StepRecord {
    int64_t step = 0;
    double loss = 0;
    double lossScale = 1;
    double learningRate = 0;
    bool skipped = false;
    std::optional<double> twinLoss{};
    std::optional<double> divergence{};
    double milliseconds = 0;  // The step's duration for all the variants and the twin together.
    /// The fraction of non-zero updates that changed nothing. Empty unless variables narrower than float32 were
    /// updated.
    std::optional<double> lostUpdates{};
    /// The nudged twin's divergence from the twin, while it trains. It is what chance alone gives.
    std::optional<double> drift{};
    /// Now and then, the answers for a fixed batch against the twin's. A classifier has the fraction that agree, and
    /// its `answerError` is their KL divergence. Any other model has only that, as a relative error.
    std::optional<double> agreement{}, answerError{};
};

struct ValidationRecord {
    int64_t step = 0;
    std::vector<Metric> metrics{};
};

/// The model's predictions for the first validation examples, at its last validation.
struct PredictionsRecord {
    /// Whether the values are class indices.
    bool areClasses = false;
    std::vector<std::string> examples{};  // Their names, from BatchSource::describeRow().
    /// The targets, the variant's predictions and the twin's, with equally many for each example. `twin` may be empty.
    std::vector<float> targets{}, own{}, twin{};
    std::vector<std::string> classes{};  // The names of the classes, if they are known.
};

enum class RunStatus { Running, Finished, Stopped, Failed, Interrupted };

inline constexpr Names<RunStatus, 5> kRunStatuses{"run status",
                                                  {{{RunStatus::Running, "running"},
                                                    {RunStatus::Finished, "finished"},
                                                    {RunStatus::Stopped, "stopped"},
                                                    {RunStatus::Failed, "failed"},
                                                    {RunStatus::Interrupted, "interrupted"}}}};

/// A run's status and totals. It is sent as the run's last record.
struct EndRecord {
    RunStatus status = RunStatus::Running;
    int64_t steps = 0;
    int64_t skippedSteps = 0;
    double stepMilliseconds = 0;  // The median duration of a step, for the whole experiment.
    std::string reason{};         // Why it failed.
    /// The median durations of this variant's steps alone, and of the twin's. Empty if they were queued together.
    std::optional<double> ownMilliseconds{}, twinMilliseconds{};
    std::optional<double> probeTimeFraction{};   // The fraction of the experiment's time that probes took.
    std::shared_ptr<const Evidence> evidence{};  // Null for a run of the first release.
};

struct Checkpoint;
/// Checkpoints by variant. They were made at the same step, and are written together.
using Checkpoints = std::map<size_t, std::shared_ptr<const Checkpoint>>;

struct Record {
    size_t variant;  // An index into the experiment's variants.
    std::variant<StepRecord, ValidationRecord, EventRecord, EndRecord, ProbeRecord, PredictionsRecord,
                 std::shared_ptr<const OverflowSnapshot>, Checkpoints>
        body;
    /// Whether it comes from a stored log, such as that of the run which this one continues, and not from training now.
    bool isReplayed = false;
};

}  // namespace mantissa
