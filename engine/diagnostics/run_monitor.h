#pragma once

#include <set>

#include "engine/diagnostics/range_forecast.h"
#include "engine/training/records.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Turns the results of one run's steps, probes and validations into events, and reports each finding only once.
class RunMonitor {
public:
    /// The loss scale counts as falling once it is this many times below its last stable value, without having risen
    /// since.
    static constexpr double kFallingScaleRatio = 256;

    struct State {
        /// The kind and the layer of each finding that has been reported.
        std::set<std::pair<FindingKind, std::string>> reported;
        /// The loss scale after the first applied step, or after its latest rise.
        std::optional<double> stableScale;
    };
    State state{};

    /// Returns the events that a step gives rise to. If it was skipped, the first event is the skip.
    std::vector<EventRecord> onStep(int64_t step, const StepResult& result, const Trainer& trainer,
                                    const BatchSource& source);
    /// Returns a warning the first time that the loss scale is seen to be falling. `cause` is that of a skip.
    std::optional<EventRecord> onLossScale(int64_t step, const std::optional<Cause>& cause, double scale, double next);
    /// Returns the events for a probe's findings. The probed step must have been applied.
    std::vector<EventRecord> onProbe(int64_t step, const std::vector<Cause>& findings);
    /// Returns the first warning of an overflow, and of a vanishing, that is near and would fall within the run.
    std::vector<EventRecord> onForecast(const RangeForecaster& ranges, int64_t totalSteps);
    std::vector<EventRecord> onValidation(int64_t step, const std::optional<Cause>& cause, const BatchSource& source);

private:
    bool isNew(FindingKind kind, const std::string& layer) { return state.reported.emplace(kind, layer).second; }
};

}  // namespace mantissa
