#pragma once

// The lines of the log that `mantissa.watch` writes. docs/reference/watching.md describes them.

#include <optional>
#include <string>
#include <variant>

#include "engine/io/json.h"
#include "engine/numerics/loss_scaler.h"
#include "engine/training/records.h"

namespace mantissa {

inline constexpr const char* kJobLogKey = "mantissa_log";
inline constexpr int64_t kJobLogVersion = 1;

/// The line with which a process begins a job. A log that was appended to has several.
struct JobHeader {
    std::string job{};  // An id that all the job's ranks share.
    int64_t rank = 0, ranks = 1;
    std::string title{}, name{};
    std::string model{};  // A description that is equal for the jobs that can be compared.
    Framework framework = Framework::PyTorch;
    Policy policy{};
    LossScaleMode scaling = LossScaleMode::Off;
    int64_t plannedSteps = 0, batchSize = 1, seed = 0;
    std::string device{};
    Config machine{};
};

/// The first value of a step that was not finite, as one rank saw it.
struct Fault {
    /// What made it. `Gradients` means that only the weights' gradients were seen, after the ranks had averaged them.
    enum class Source { Weight, Data, Module, Gradients };

    Source source = Source::Module;
    StepPass pass = StepPass::Forward;
    int64_t order = 0;  // Its place among the tensors of its pass.
    std::string module{}, tensor{};
    Format format = kFloat32;
    bool isNan = false;
    /// Whether the module has no submodules, so that no infinity can have gone unseen inside it.
    bool isLeaf = false;
    /// The tensor's largest magnitude in a replay: in float32 for the forward pass, and for the backward pass without
    /// the loss scale, times that scale.
    std::optional<double> replayed{};
    std::vector<int64_t> ranks{};  // All those that met it. Empty in a job of one process.
};

struct LoggedStep {
    StepRecord record{};
    double nextLossScale = 1;
    std::optional<Fault> fault{};
    std::optional<ProbeRecord> probe{};
    /// Whether its fault was not looked for, after many in a row.
    bool isUnexamined = false;

    /// Adds the same step of another rank, where this one holds `count` ranks so far.
    void merge(const LoggedStep& other, int64_t count);
};

struct JobNotice {
    std::string message;
};

struct JobEnd {
    RunStatus status = RunStatus::Interrupted;
    std::string reason{};
};

/// A ValidationRecord has no step here. It belongs to the step before it.
using LogEntry = std::variant<JobHeader, LoggedStep, ValidationRecord, JobNotice, JobEnd>;

/// Throws InputError.
LogEntry parseLogEntry(const JsonCursor& line);

/// Fills in how many of the values are subnormal in `format`, and how many it would round to zero or to infinity. They
/// are first multiplied by 2^`shift`.
void countLossesIn(Format format, ExponentCounts& values, int shift = 0);

}  // namespace mantissa
