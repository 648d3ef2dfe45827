#pragma once

#include "engine/model/lowering.h"
#include "engine/ops/backend.h"
#include "engine/ops/step_scalars.h"
#include "engine/ops/update_tally.h"
#include "engine/plan/memory_layout.h"
#include "engine/plan/operand_samples.h"
#include "engine/plan/probes.h"
#include "engine/plan/task.h"

namespace mantissa {

struct FiniteCheck;

/// What a plan is for.
enum class Mode {
    Train,
    /// A training step that only accumulates its gradients, for a later update.
    Accumulate,
    /// A replay of a training step that finds where an overflow began. It is unfused and emulated, measures every value
    /// before it is rounded, and changes no state.
    Watch,
    Evaluate,
    Infer,
    /// Inference with training=True: random layers are active, and batch statistics are used.
    InferAsInTraining,
    /// A training step that takes exponent histograms before rounding, samples each layer, and changes no state.
    Probe,
    /// A Probe step that takes only the samples. It runs in float32, for comparison.
    Baseline,
    /// A replay of a validation batch, measured as under Watch.
    WatchValidation,
    /// A validation batch, measured as under Probe and under Baseline.
    ProbeValidation,
    BaselineValidation,
    /// A training step, or a validation batch, that only samples the operands of products, and changes no state.
    Operands,
    OperandsValidation,
};

constexpr bool isProbe(Mode mode) {
    return mode == Mode::Probe || mode == Mode::ProbeValidation;
}

constexpr bool isBaseline(Mode mode) {
    return mode == Mode::Baseline || mode == Mode::BaselineValidation;
}

/// What a plan must know about the arrays that a batch has for one loss.
struct LossArrays {
    size_t targetRank = 0;
    int64_t weightsPerRow = 0;  // 0 if it has no sample weights.

    auto operator<=>(const LossArrays&) const = default;
};

/// Everything besides the Task that a plan depends on. Plans are cached by this key.
struct PlanKey {
    Policies policies;
    int64_t rows;
    Mode mode;
    /// Dynamic loss scaling relies on seeing overflows, so it turns off saturation for gradients.
    bool scalesDynamically = false;
    InputShapes sizes{};
    std::map<std::string, LossArrays> lossArrays{};  // By output name.

    auto operator<=>(const PlanKey&) const = default;
};

/// A tensor that must be finite for a step to be committed. `peak` receives its amax, and `scaled` says whether it is
/// multiplied by the loss scale.
struct Guard {
    TensorId tensor;
    TensorId peak;
    bool scaled;
    std::string statisticsOf{};  // The layer's name, if the tensor is a moving statistic.
};

/// A moving statistic or an RNN state that takes its `next` value even when the step is skipped. It has no Guard.
struct Statistic {
    std::string name;
    TensorId next;
    std::string layer;
    Format format;       // In which it is stored.
    bool byRow = false;  // Whether it is an RNN state, which replicas do not share.
};

/// A variable, optimizer slot or RNN state. Its memory lies outside the arena, and is shared by all plans.
struct StateTensor {
    std::string name;
    TensorId tensor;
    /// The rule that rounds a value from another format into this tensor.
    RoundingRule storageRounding{};
    /// Whether it is an RNN state, which has as many rows as the largest batch so far.
    bool byRow = false;
    double initial = 0;  // The value of each element of a new slot.
};

/// The new value of a variable or a slot, from the DryRunUpdate pass. It must be finite for the step to be committed.
struct StagedUpdate {
    std::string name;
    std::string layer;
    TensorId tensor;
    TensorId peak;
};

/// A probe's measurements of one variable's update, which is run on copies.
struct ProbedUpdate {
    TensorHistogram change;  // The optimizer's change, without weight decay.
    TensorId tally;
};

/// A tensor that replicas average (all-reduce) before they commit.
struct AveragedTensor {
    TensorId tensor;
    /// For a gradient, this is the format that it had while it was scaled.
    std::optional<Format> scaledFormat{};
};

/// A masked loss under data parallelism. Each replica's mean must be weighted by its number of unmasked rows. The
/// weight is applied through the loss's own copy of the StepScalars, whose loss scale is set once every replica has its
/// mask.
struct MaskedLoss {
    TensorId mask, scalars;
};

/// A sum over the batch within a composed loss, under data parallelism. The host reads each replica's `own` part, and
/// writes the total of all the others' parts to `others`.
struct SharedSum {
    TensorId own, others;
};

/// A compiled step: a fixed list of operations, their memory layout, and the tensors that the host writes and reads.
struct Plan {
    Plan();
    Plan(Plan&&) noexcept;
    Plan& operator=(Plan&&) noexcept;
    ~Plan();

    Program program;
    /// The type of each tensor, with the storage that the back end chose for it.
    std::vector<TensorType> stored;
    MemoryLayout layout;

    std::vector<NamedTensor> inputs;
    std::vector<NamedTensor> targets;  // One for each objective, as are the scores.
    std::vector<TensorId> scores;
    std::vector<NamedTensor> sampleWeights;
    /// The value of each loss that is composed from primitives, by objective. Its score holds only its metrics.
    std::map<size_t, TensorId> composedLosses;
    std::vector<TensorId> penalties;   // The loss of each regularizer.
    std::vector<NamedTensor> outputs;  // Only in inference.
    std::vector<AugmentationDraws> draws;
    TensorId scalars = kNoTensor;
    std::vector<StateTensor> state;
    std::vector<NamedTensor> gradients;  // Loss-scaled, and named by variable.
    std::vector<Guard> guards;
    std::vector<Statistic> statistics;
    std::vector<StagedUpdate> stagedUpdates;
    /// These three are empty for a single replica.
    std::vector<AveragedTensor> averaged;
    std::vector<TensorId> maxima;  // Single numbers, each of which becomes the largest that any replica has.
    std::vector<MaskedLoss> maskedLosses;
    std::vector<SharedSum> sharedSums;
    /// An UpdateTally for each variable narrower than float32, which the commit writes.
    std::vector<TensorId> tallies;
    /// Only watch plans have these.
    std::vector<Probe> probes;
    /// A probe plan has these four. A baseline plan has only the samples.
    std::vector<TensorHistogram> histograms;
    std::vector<TensorSample> samples;
    std::vector<ProbedUpdate> probedUpdates;

    /// The Sdpa and Loss operations whose format has less range than float32. Their inputs are kept for the host to
    /// read.
    std::vector<Instruction> narrowRangeOps;
    /// A plan of operands has these. The others are as in LoweredModel.
    std::vector<OperandSample> operandSamples;
    std::vector<Product> products;
    std::vector<Variable> scalingState, amaxHistories;
    /// In validation, this is the model output that each objective's loss is given.
    std::vector<TensorId> predictions;
    /// The mask of each of those, or kNoTensor.
    std::vector<TensorId> predictionMasks;
    /// In validation, the targets that a model's own loss has made from its inputs, by output name.
    std::vector<NamedTensor> ownTargets;
    /// The host scalar that receives the result of the step's CheckFinite. It lies at the start of the arena with the
    /// scores, the penalties and the tallies, so that one read of summaryBytes() fetches them all.
    TensorId foundInfCopy = kNoTensor;

    /// Whether replicas must exchange values before the first Loss operation.
    bool pausesBeforeLosses() const { return !maskedLosses.empty() || !sharedSums.empty(); }
    size_t summaryBytes() const { return layout.offsets[foundInfCopy] + sizeof(double); }
    /// Returns a check for each guard, and then one for each staged update.
    std::vector<FiniteCheck> checks() const;

    /// Returns the operations of the passes from `first` to `last`, both included.
    std::vector<Operation> operations(Pass first, Pass last) const;
};

/// Lowers the graph, and adds the losses, gradients, updates and memory layout. Throws InputError for an invalid model.
Plan makePlan(const Task& task, const PlanKey& key, const Backend& backend);

}  // namespace mantissa
