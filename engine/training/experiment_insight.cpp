// The part of an experiment that looks into its steps, and mends what it finds.

#include <algorithm>

#include "engine/support/timing.h"
#include "engine/training/experiment.h"

namespace mantissa {
namespace {

/// Each fault holds a batch, and each of a run's first few is also probed, and written to the store with all its
/// weights.
constexpr size_t kMostFaults = 16, kMostOverflowSnapshots = 3;
constexpr int64_t kMostParametersKept = int64_t{1} << 26;

int64_t parametersOf(const Runner& runner) {
    int64_t count = 0;
    for (const Variable& variable : runner.variables()) count += variable.type.size();
    return count;
}

}  // namespace

bool Experiment::isDueForProbe(int64_t number, const Batch& batch, const RecordSink& sink) {
    // Until a good step has been probed, the choice hangs on the last step, however many are queued.
    if (schedule_ && !schedule_->state().sawAGoodStep) settle(pending_.size(), sink);
    if (!schedule_ || (batch.rows != batchRows_ && !schedule_->isFirst())) return false;
    for (const bool isDue = schedule_->isDue(number); Run & run : runs_) run.awaitsProbe |= isDue;
    return std::ranges::any_of(runs_, [&](const Run& run) {
        return run.active() && run.awaitsProbe && run.trainer->updatesNext(std::ssize(pending_));
    });
}

std::optional<Probed> Experiment::tryProbe(size_t variant, const Pending& step, std::optional<double> lossScale,
                                           const RecordSink& sink) {
    try {
        return runs_[variant].trainer->probe(step.batch, step.number, lossScale);
    } catch (const std::exception& error) {
        // They need more memory than a step does, and are not worth the run.
        sink({variant, EventRecord{step.number, "", "",
                                   fmt::format("Probes stop at step {}: {}", step.number, describeFailure(error))}});
        schedule_.reset();
        return std::nullopt;
    }
}

void Experiment::sendProbe(size_t variant, ProbeRecord record, const RecordSink& sink) {
    if (Run& run = runs_[variant]; twin_ && !twinFailed_) {
        const std::map<std::string, double> apart = run.divergence.byLayer(run.trainer->runner(), twin_->runner());
        for (LayerFigures& layer : record.layers) {
            if (apart.contains(layer.layer)) layer.divergence = apart.at(layer.layer);
        }
    }
    sink({variant, std::move(record)});
}

void Experiment::takeProbedStep(int64_t number, Batch batch, const RecordSink& sink) {
    settle(pending_.size(), sink);
    const double start = nowInMilliseconds();
    Pending step{number, std::move(batch)};
    std::map<size_t, Probed> probes;
    std::map<size_t, int64_t> skipsBefore;
    for (size_t i = 0; i < runs_.size() && schedule_; ++i) {
        if (!runs_[i].active() || !runs_[i].trainer->updatesNext() || !std::exchange(runs_[i].awaitsProbe, false))
            continue;
        skipsBefore[i] = runs_[i].tally.skippedSteps;
        step.probed.insert(i);
        if (auto probed = tryProbe(i, step, std::nullopt, sink)) probes.emplace(i, std::move(*probed));
    }
    untimedSince_ = nowInMilliseconds();
    const double spent = untimedSince_ - start;
    pending_.push_back(std::move(step));
    settle(1, sink);

    double planning = 0;
    for (auto& [variant, probed] : probes) {
        Run& run = runs_[variant];
        planning += probed.planningMilliseconds;
        sendProbe(variant, std::move(probed.record), sink);
        if (run.tally.skippedSteps > skipsBefore[variant]) continue;
        for (const EventRecord& event : run.monitor.review(number, probed.alarms)) sink({variant, event});
    }
    if (schedule_ && !probes.empty()) schedule_->noteProbe(number, spent, planning);
    untimedSince_ = nowInMilliseconds();
}

void Experiment::probeFault(size_t variant, const Pending& step, double lossScale, const RecordSink& sink) {
    if (!schedule_ || schedule_->hasFixedInterval() || step.probed.contains(variant) ||
        !runs_[variant].trainer->updatesNext())
        return;
    const double start = nowInMilliseconds();
    if (auto probed = tryProbe(variant, step, lossScale, sink)) sendProbe(variant, std::move(probed->record), sink);
    if (schedule_) schedule_->noteExtraProbe(nowInMilliseconds() - start);
}

void Experiment::noteFault(size_t variant, const Pending& step, const StepResult& result, double twinLoss,
                           const RecordSink& sink) {
    Run& run = runs_[variant];
    if (!result.cause || result.cause->finding.kind == FindingKind::ScaleProbing) return;
    const double healthyScale = run.healthyScale.emplace(std::max(run.healthyScale.value_or(0), result.lossScale));
    const std::string& layer = result.cause->layer;
    const bool isNew = !run.faults.contains(layer);
    if (!result.cause->finding.wideningMayCure() || (isNew && run.faults.size() == kMostFaults)) return;
    run.faults.insert_or_assign(layer, Fault{step.number, layer, step.batch, healthyScale});
    if (!isNew || run.faults.size() > kMostOverflowSnapshots) return;
    probeFault(variant, step, result.lossScale, sink);
    if (parametersOf(run.trainer->runner()) > kMostParametersKept) return;

    OverflowSnapshot kept{step.number, layer, run.trainer->runner().policies(), learningRate_, run.trainer->snapshot()};
    if (run.trainer->scaler().mode() != LossScaleMode::Off) kept.own.scaler = {healthyScale};
    if (twin_ && !twinFailed_) std::tie(kept.twin, kept.twinLoss) = std::pair(twin_->snapshot(), twinLoss);
    sink({variant, std::make_shared<const OverflowSnapshot>(std::move(kept))});
}

std::string Experiment::noteArithmetic(Run& run) const {
    for (const auto& [layer, policy] : run.trainer->runner().layerPolicies()) run.used[policy.name()] = policy;
    return arena_.backend().info().describeArithmetic(run.used);
}

void Experiment::mendRun(size_t variant, const Fault& fault, int64_t stepsTaken, const RecordSink& sink) {
    Run& run = runs_[variant];
    noteArithmetic(run);
    const std::string done = promoteToFloat32(*run.trainer, fault, arena_);
    run.faults.clear();
    run.healthyScale.reset();
    run.monitor = {};
    Change change{run.trainer->runner().policies()};
    if (run.trainer->scaler().mode() != LossScaleMode::Off) change.lossScale = run.trainer->scaler().scale();
    sink({variant, EventRecord{stepsTaken, fault.layer, EventRecord::kChange,
                               fmt::format("Fixed for step {}: {}", stepsTaken + 1, done), noteArithmetic(run),
                               std::nullopt, run.trainer->runner().policies(), change}});
}

void Experiment::resumeFromOverflow(const OverflowSnapshot& overflowSnapshot, int64_t skips) {
    Run& run = runs_.at(0);
    run.trainer->setPolicies(overflowSnapshot.policies);
    run.trainer->restore(overflowSnapshot.own);
    run.tally = {.steps = overflowSnapshot.step - 1, .skippedSteps = skips};
    if (twin_ && overflowSnapshot.twin) {
        twin_->restore(*overflowSnapshot.twin);
        twinLossAhead_ = overflowSnapshot.twinLoss;
    } else {
        twin_.reset();
    }
    setLearningRate(overflowSnapshot.learningRate);
    takenUp_ = {overflowSnapshot.step, overflowSnapshot.layer, source_.training(overflowSnapshot.step),
                overflowSnapshot.own.scaler.scale};
}

void Experiment::retake(const Fault& fault, const RecordSink& sink) {
    within("Widening does not help", [&] { mendRun(0, fault, fault.step - 1, sink); });
    untimedSince_ = nowInMilliseconds();
    pending_.push_back({fault.step, fault.batch});
    settle(1, sink);
}

}  // namespace mantissa
