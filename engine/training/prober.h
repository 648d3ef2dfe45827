#pragma once

#include "engine/training/step_queue.h"

namespace mantissa {

/// Probes an experiment's variants at the steps that its ProbeSchedule picks, and reports what the probes find.
class Prober {
public:
    explicit Prober(RunGroup& group) : group_(group) {}

    /// Turns probes on. `every` is their interval, or 0 for the schedule to choose. `batchRows` is a full batch's size.
    /// Unless `isTimed`, only the first steps and those that a RangeForecaster asks for are probed.
    void enable(int64_t totalSteps, int64_t every, int64_t batchRows, bool isTimed);
    /// Empty if probes are off, or have been given up after a failure.
    std::optional<ProbeSchedule>& schedule() { return schedule_; }

    /// Whether isDue() depends on the last step's result, as it does until an applied step has been probed.
    bool needsLastResult() const { return schedule_ && !schedule_->state().sawAGoodStep; }
    /// Whether any variant is to be probed at this step, which comes after `queuedSteps` unread ones.
    bool isDue(int64_t number, const Batch& batch, int64_t queuedSteps);
    /// Probes the variants that are due, has `takeStep` take the step, and then reports. Nothing may be queued.
    void probeStep(PendingStep step, const std::function<void(PendingStep)>& takeStep, const RecordSink& sink);
    /// Probes a step that was just skipped at that loss scale. The schedule would seldom pick this step, though it is
    /// the one that a user most wants to see.
    void probeSkip(size_t variant, const PendingStep& step, double lossScale, const RecordSink& sink);

private:
    /// Whether the probe of this step also tries every named recipe. That takes longer, so only the first probe does,
    /// and the first from each power of 8 on.
    bool areOtherRecipesDue(int64_t step, const LayerPolicies& policies) const;
    /// Returns nothing if the probe fails, and then turns probes off.
    std::optional<ProbeResult> tryProbe(size_t variant, const PendingStep& step, std::optional<double> lossScale,
                                        const RecordSink& sink);
    /// Adds each layer's divergence from the twin, and sends the record. Call it after the step has been taken.
    void report(size_t variant, ProbeRecord record, const RecordSink& sink);

    RunGroup& group_;
    std::optional<ProbeSchedule> schedule_;
    int64_t totalSteps_ = 0, batchRows_ = 0;
    bool isTimed_ = true;
};

}  // namespace mantissa
