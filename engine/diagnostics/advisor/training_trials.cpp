#include <algorithm>
#include <cmath>

#include "engine/diagnostics/advisor/cost_model.h"
#include "engine/diagnostics/advisor/trials.h"
#include "engine/diagnostics/probes/operand_probe.h"
#include "engine/training/experiment.h"

// A trial is an ordinary experiment, with its twin, that is not recorded.

namespace mantissa {
namespace {

constexpr double kUsualTrials = 12;

/// A source that starts at a later epoch, which is shuffled differently, as it would be by another seed. It may have
/// fewer validation batches, so that a short trial is not spent on validating.
class TrialSource final : public BatchSource {
public:
    TrialSource(BatchSource& source, int64_t skippedEpochs, int64_t maxBatches)
        : source_(source), offset_(skippedEpochs * source.stepsPerEpoch()), maxBatches_(maxBatches) {}

    int64_t stepsPerEpoch() const override { return source_.stepsPerEpoch(); }
    Batch training(int64_t step) override { return source_.training(step + offset_); }
    int64_t validationBatches() const override { return std::min(source_.validationBatches(), maxBatches_); }
    Batch validation(int64_t index) const override { return source_.validation(index); }
    std::string describeRow(int64_t row, bool heldOut) const override { return source_.describeRow(row, heldOut); }

private:
    BatchSource& source_;
    int64_t offset_, maxBatches_;
};

class TrainingTrials final : public Trials {
public:
    TrainingTrials(const AdviceRequest& request, BatchSource& source, Backend& backend)
        : request_(request),
          source_(source),
          backend_(backend),
          plannedSteps_(std::max(request.training.totalSteps(source.stepsPerEpoch()), request.limits.steps)) {
        // The whole run is worth having even if only a short search then fits. Most searches take fewer than a dozen.
        constexpr double kFewestTrials = 5, kFewestSteps = 8, kMostSeeds = 8;
        const double affordable = request.limits.seconds / estimateStepSeconds();
        const auto planned = static_cast<double>(plannedSteps_);
        const double steps =
            request.limits.steps > 0 ? static_cast<double>(request.limits.steps)
            : kFewestTrials * planned <= affordable
                ? planned
                : std::max(affordable / kUsualTrials,
                           affordable < kFewestTrials * kFewestSteps ? kFewestSteps / 2 : kFewestSteps);
        steps_ = static_cast<int64_t>(std::min(steps, planned));
        affordableTrials_ = affordable / std::max(static_cast<double>(steps_), 1.0);
        maxSeeds_ =
            static_cast<int64_t>(std::clamp(affordable / std::max(steps, 1.0) / kFewestTrials, 1.0, kMostSeeds));
    }

    Trial run(const Variant& variant, const TrainingConfig& given, int64_t seed, const Cancelled& mustStop) override {
        constexpr int64_t kFewestValidationBatches = 8;
        TrainingConfig training = given;
        training.steps = steps_;
        training.epochs.reset();
        training.seed += seed;
        training.probeEvery = 0;
        training.nudgedTwin = 0;
        TrialSource source(
            source_, seed * (steps_ / source_.stepsPerEpoch() + 1),
            coversAll() ? INT64_MAX
                        : std::max(steps_ / 2, affordableTrials_ < kUsualTrials && steps_ < kFewestValidationBatches
                                                   ? steps_
                                                   : kFewestValidationBatches));
        const std::vector variants{variant};
        Experiment experiment(
            {.graph = request_.graph,
             .weights = request_.weights,
             .training = training,
             .variants = variants,
             .probes = findsCauses() || hasNarrowRange(lower(request_.graph, variant.policies).policies),
             .optimizerState = request_.optimizerState,
             .timedProbes = false,
             .keepsSnapshots = false},
            source, backend_);
        Trial trial{.lowestLossScale = INFINITY};
        std::string failure;  // Such as a lack of memory.
        RunControl control(mustStop);
        experiment.run(control, [&](const Record& record) {
            if (const auto* const step = std::get_if<StepRecord>(&record.body)) {
                trial.lowestLossScale = std::min(trial.lowestLossScale, step->lossScale);
            } else if (const auto* const probe = std::get_if<ProbeRecord>(&record.body)) {
                trial.addProbe(*probe);
            } else if (const auto* const event = std::get_if<EventRecord>(&record.body)) {
                // After this, the rest of the run could not make it safe.
                if (event->finding && event->finding->kind == FindingKind::ForwardOverflow) control.stop();
            } else if (const auto* const end = std::get_if<EndRecord>(&record.body)) {
                trial.evidence = *end->evidence;
                if (end->status == RunStatus::Failed && trial.evidence.failure.empty()) failure = end->reason;
            }
        });
        if (!failure.empty()) throw std::runtime_error(failure);
        if (std::exchange(isFirstTrial_, false) && hasRecipe(variant.policies)) {
            for (NamedArray& named : experiment.twinWeights()) trainedWeights_[named.name] = std::move(named.array);
        }
        trial.evidence.isComplete &= coversAll() || trial.evidence.steps < steps_;  // The second is an early stop.
        trial.evidence.plannedSteps = plannedSteps_;
        return trial;
    }

    int64_t length() const override { return steps_; }
    bool coversAll() const override { return steps_ == plannedSteps_; }
    int64_t maxSeeds() const override { return maxSeeds_; }
    bool trains() const override { return true; }
    double affordableTrials() const override { return affordableTrials_; }

    ProbeRecord probeRecipes(const Policies& policies, std::span<const Recipe> recipes) override {
        constexpr int64_t kBatches = 2;
        Arena arena(backend_);
        Runner runner(singleReplicaTask(), policies, trainedWeights_, arena);
        ProbeRecord record = emptyProbeOf(runner);
        for (int64_t step = steps_ + 1; step <= steps_ + kBatches; ++step)
            probeOperands(runner, Mode::Operands, source_.training(step), {.step = static_cast<double>(step)}, recipes,
                          record);
        return record;
    }

    std::unique_ptr<Trials> screening() override {
        return makeScreeningTrials(singleReplicaTask(), trainedWeights_, source_, backend_);
    }

    std::unique_ptr<RangeCheck> rangeCheck() override {
        return std::make_unique<RangeCheck>(singleReplicaTask(), request_.weights, source_.training(1), backend_);
    }

private:
    Task singleReplicaTask() const {
        Task task = withoutDeclaredDtypes(makeTask(request_.graph, request_.training));
        task.replicas = 1;
        return task;
    }

    /// Returns the time of one step of a candidate and its twin, with their part of the validations and probes.
    double estimateStepSeconds() {
        constexpr double kTrainers = 2.2, kValidationCost = 1.0 / 3;
        Arena arena(backend_);
        Runner runner(singleReplicaTask(), {.global = {}, .framework = request_.variant.policies.framework},
                      request_.weights, arena);
        const double validations =
            static_cast<double>(source_.validationBatches()) / static_cast<double>(source_.stepsPerEpoch());
        return kTrainers * (1 + kValidationCost * validations) *
               estimateSeconds(runner.planFor(Mode::Train, source_.training(1)), backend_);
    }

    const AdviceRequest& request_;
    BatchSource& source_;
    Backend& backend_;
    int64_t plannedSteps_, steps_ = 0, maxSeeds_ = 1;
    double affordableTrials_ = 0;
    bool isFirstTrial_ = true;
    Weights trainedWeights_;
};

}  // namespace

void Trial::addProbe(const ProbeRecord& probe) {
    lastProbe = probe;
    for (const LayerStatistics& layer : probe.layers) {
        const double headroom = layer.headroom().value_or(INFINITY);
        if (headroom >= 0 && headroom < (tightest ? tightest->second : INFINITY)) tightest = {layer.layer, headroom};
    }
}

std::unique_ptr<Trials> makeTrainingTrials(const AdviceRequest& request, BatchSource& source, Backend& backend) {
    return std::make_unique<TrainingTrials>(request, source, backend);
}

}  // namespace mantissa
