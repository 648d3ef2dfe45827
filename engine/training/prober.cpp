#include "engine/training/prober.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace mantissa {

void Prober::enable(int64_t totalSteps, int64_t every, int64_t batchRows, bool isTimed) {
    schedule_.emplace(totalSteps, every);
    totalSteps_ = totalSteps;
    batchRows_ = batchRows;
    isTimed_ = isTimed;
}

bool Prober::isDue(int64_t number, const Batch& batch, int64_t queuedSteps) {
    if (!schedule_ || (batch.rows != batchRows_ && !schedule_->isFirst())) return false;
    const bool isScheduled = (isTimed_ || !schedule_->state().sawAGoodStep) && schedule_->isDue(number);
    for (LiveRun& run : group_.runs) {
        run.awaitsProbe |= isScheduled || (number >= run.evidence.ranges.nextProbe && !schedule_->hasFixedInterval() &&
                                           hasNarrowRange(run.trainer->runner().layerPolicies()));
    }
    // Under gradient accumulation, a probe waits for the next step that updates the weights.
    return std::ranges::any_of(group_.runs, [&](const LiveRun& run) {
        return run.active() && run.awaitsProbe && run.trainer->updatesNext(queuedSteps);
    });
}

void Prober::probeStep(PendingStep step, const std::function<void(PendingStep)>& takeStep, const RecordSink& sink) {
    const int64_t number = step.number;
    const double start = nowInMilliseconds();
    std::map<size_t, ProbeResult> probes;
    std::map<size_t, int64_t> skipsBefore;
    for (const size_t variant : group_.activeVariants()) {
        LiveRun& run = group_.runs[variant];
        if (!schedule_ || !run.trainer->updatesNext() || !std::exchange(run.awaitsProbe, false)) continue;
        skipsBefore[variant] = run.totals.skippedSteps;
        step.probedVariants.insert(variant);
        if (auto probed = tryProbe(variant, step, std::nullopt, sink)) probes.emplace(variant, std::move(*probed));
    }
    const double spent = nowInMilliseconds() - start;
    takeStep(std::move(step));

    double planning = 0;
    for (auto& [variant, probed] : probes) {
        LiveRun& run = group_.runs[variant];
        planning += probed.extraMilliseconds;
        report(variant, std::move(probed.record), sink);
        if (run.totals.skippedSteps > skipsBefore[variant]) continue;
        for (const EventRecord& event : run.monitor.onProbe(number, probed.findings)) sink({variant, event});
    }
    if (schedule_ && !probes.empty()) schedule_->noteProbe(number, spent, planning);
}

void Prober::probeSkip(size_t variant, const PendingStep& step, double lossScale, const RecordSink& sink) {
    if (!schedule_ || schedule_->hasFixedInterval() || step.probedVariants.contains(variant) ||
        !group_.runs[variant].trainer->updatesNext())
        return;
    const double start = nowInMilliseconds();
    if (auto probed = tryProbe(variant, step, lossScale, sink)) report(variant, std::move(probed->record), sink);
    if (schedule_) schedule_->noteExtraProbe(nowInMilliseconds() - start);
}

bool Prober::areOtherRecipesDue(int64_t step, const LayerPolicies& policies) const {
    constexpr int kBitsPerStage = 3;
    const auto stageOf = [](int64_t number) {
        return (std::bit_width(static_cast<uint64_t>(number)) + kBitsPerStage - 1) / kBitsPerStage;
    };
    return isTimed_ && schedule_ && stageOf(step) > stageOf(schedule_->state().lastProbed) &&
           std::ranges::any_of(policies, [](const auto& entry) {
               return entry.second.compute == kBfloat16 || entry.second.hasScaledRecipe();
           });
}

std::optional<ProbeResult> Prober::tryProbe(size_t variant, const PendingStep& step, std::optional<double> lossScale,
                                            const RecordSink& sink) {
    try {
        Trainer& trainer = *group_.runs[variant].trainer;
        const bool triesRecipes = !lossScale && areOtherRecipesDue(step.number, trainer.runner().layerPolicies());
        return trainer.probe(step.batch, step.number, lossScale,
                             triesRecipes ? scaledRecipes() : std::span<const Recipe>());
    } catch (const std::exception& error) {
        // A probe needs more memory than a step does, and is not worth ending the run for.
        sink({variant, EventRecord::notice(step.number, fmt::format("Probes stop at step {}: {}", step.number,
                                                                    describeFailure(error)))});
        schedule_.reset();
        return std::nullopt;
    }
}

void Prober::report(size_t variant, ProbeRecord record, const RecordSink& sink) {
    LiveRun& run = group_.runs[variant];
    if (group_.isTwinTraining(variant)) {
        const std::map<std::string, double> divergences =
            run.divergence.byLayer(run.trainer->runner(), group_.twin.trainer->runner());
        for (LayerStatistics& layer : record.layers) {
            if (divergences.contains(layer.layer)) layer.divergence = divergences.at(layer.layer);
        }
    }
    run.evidence.add(record, run.trainer->scaler().mode() == LossScaleMode::Dynamic);
    sink({variant, std::move(record)});
    if (!run.active()) return;
    for (const EventRecord& event : run.monitor.onForecast(run.evidence.ranges, totalSteps_)) sink({variant, event});
}

}  // namespace mantissa
