#pragma once

// What an experiment reports, and what the store keeps.

#include <memory>
#include <optional>
#include <variant>

#include "engine/diagnostics/probes/probe_record.h"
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
    double milliseconds = 0;  // For the whole experiment: every variant and the twin.
    /// The share of non-zero updates that changed nothing, where variables narrower than float32 were updated.
    std::optional<double> lostUpdates{};
};

struct ValidationRecord {
    int64_t step = 0;
    std::vector<Metric> metrics{};
};

/// What the model made of the first validation examples, at its last validation.
struct AnswersRecord {
    bool areClasses = false;
    std::vector<std::string> examples{};  // As their source describes them.
    /// Equally many for each example. The twin's may be missing.
    std::vector<float> targets{}, own{}, twin{};
    std::vector<std::string> classes{};  // Their names, where those are known.
};

enum class RunStatus { Running, Finished, Stopped, Failed, Interrupted };

inline constexpr Names<RunStatus, 5> kRunStatuses{"run status",
                                                  {{{RunStatus::Running, "running"},
                                                    {RunStatus::Finished, "finished"},
                                                    {RunStatus::Stopped, "stopped"},
                                                    {RunStatus::Failed, "failed"},
                                                    {RunStatus::Interrupted, "interrupted"}}}};

struct EndRecord {
    RunStatus status = RunStatus::Running;
    int64_t steps = 0;
    int64_t skippedSteps = 0;
    double stepMilliseconds = 0;  // The median.
    std::string reason{};         // Why it failed.
    /// The medians of this variant's steps alone, and of the twin's. Empty where they were queued together.
    std::optional<double> ownMilliseconds{}, twinMilliseconds{};
    std::optional<double> probeShare{};  // Of the experiment's time.
};

struct Checkpoint;
/// By variant. They were made at one step, and are written together.
using Checkpoints = std::map<size_t, std::shared_ptr<const Checkpoint>>;

struct Record {
    size_t variant;  // An index into the experiment's.
    std::variant<StepRecord, ValidationRecord, EventRecord, EndRecord, ProbeRecord, AnswersRecord,
                 std::shared_ptr<const OverflowSnapshot>, Checkpoints>
        body;
    /// Whether it comes from a stored log, such as that of the run which this one continues, and not from training now.
    bool isReplayed = false;
};

}  // namespace mantissa
