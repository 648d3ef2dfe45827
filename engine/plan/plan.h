#pragma once

#include "engine/model/lowering.h"
#include "engine/ops/backend.h"
#include "engine/ops/step_scalars.h"
#include "engine/ops/update_tally.h"
#include "engine/plan/memory_layout.h"
#include "engine/plan/probes.h"
#include "engine/plan/task.h"

namespace mantissa {

struct FiniteCheck;

enum class Mode {
    Train,
    /// A training step whose commit keeps the gradients for a later update.
    Accumulate,
    /// A training step that is unfused and emulated, probes every value before it is rounded, and commits nothing.
    Watch,
    Evaluate,
    Infer,
    /// Inference, with random layers and batch statistics as in training.
    InferAsInTraining,
    /// A training step that counts exponents before rounding, samples each layer, and commits nothing.
    Probe,
    /// The same step with only the samples.
    Baseline,
    /// Validation, seen as a watch plan sees a step.
    WatchValidation,
};

struct PlanKey {
    Policies policies;
    int64_t rows;
    Mode mode;
    /// A dynamic scale finds its level by overflow, so under one no gradient saturates.
    bool scalesDynamically = false;
    InputSizes sizes{};

    auto operator<=>(const PlanKey&) const = default;
};

/// Something that must be finite for a step to be committed.
struct Guard {
    TensorId tensor;
    TensorId peak;
    bool scaled;
    std::string statisticsOf{};  // The layer, where it is a moving statistic.
};

/// A variable or one of its optimizer's slots, which live outside any plan.
struct StateTensor {
    std::string name;
    TensorId tensor;
    /// How a value from another format is brought into it.
    RoundingRule storing{};
    /// A recurrent state, which has a row for each of the largest batch so far.
    bool byRow = false;
};

/// What a rehearsal would make of a variable or a slot. It must be finite for the step to be committed.
struct StagedUpdate {
    std::string name;
    std::string layer;
    TensorId tensor;
    TensorId peak;
};

/// The update that a variable would take, worked out on copies.
struct TriedUpdate {
    Counted change;  // The optimizer's, without weight decay.
    TensorId tally;
};

/// What replicas average before they commit.
struct Shared {
    TensorId tensor;
    /// Of a gradient: the format that it had while it was scaled.
    std::optional<Format> scaledFormat{};
};

/// A replica's mean over its unmasked rows counts for as much as it has of those. It is weighed through a loss scale of
/// its own, which is known once every replica has its mask.
struct MaskedLoss {
    TensorId mask, scalars;
};

/// A fixed list of operations, and where their tensors lie.
struct Plan {
    Plan();
    Plan(Plan&&) noexcept;
    Plan& operator=(Plan&&) noexcept;
    ~Plan();

    Program program;
    std::vector<TensorType> stored;
    MemoryLayout layout;

    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> targets;  // By objective, as are the scores.
    std::vector<TensorId> scores;
    std::vector<TensorId> penalties;   // The loss of each regularizer.
    std::vector<NamedTensor> outputs;  // In inference.
    std::vector<Drawn> draws;
    TensorId scalars = kNoTensor;
    std::vector<StateTensor> state;
    std::vector<NamedTensor> gradients;  // Scaled, by variable.
    std::vector<Guard> guards;
    std::vector<StagedUpdate> stagedUpdates;
    /// Both are empty for a single replica.
    std::vector<Shared> shared;
    std::vector<MaskedLoss> maskedLosses;
    /// An UpdateTally for each variable narrower than float32, which the commit writes.
    std::vector<TensorId> tallies;
    std::vector<Probe> probes;
    /// In a probe plan. A baseline plan has only the samples.
    std::vector<Counted> histograms;
    std::vector<Sampled> samples;
    std::vector<TriedUpdate> triedUpdates;
    /// The Sdpa and Loss operations that work on a format of narrow range, with their operands kept.
    std::vector<Instruction> suspects;
    /// In validation, what each objective's loss is given.
    std::vector<TensorId> predictions;
    /// A figure for the step's CheckFinite. It, the scores, the penalties and the tallies lie at the start of the
    /// arena.
    TensorId foundInfCopy = kNoTensor;

    size_t summaryBytes() const { return layout.offsets[foundInfCopy] + sizeof(double); }
    /// Of the guards, and then of the drafts.
    std::vector<FiniteCheck> checks() const;

    /// Those of the passes from `first` to `last`.
    std::vector<Operation> operations(Pass first, Pass last) const;
};

/// Throws InputError for a wrong model.
Plan makePlan(const Task& task, const PlanKey& key, const Backend& backend);

}  // namespace mantissa
