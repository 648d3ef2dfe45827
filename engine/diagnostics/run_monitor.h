#pragma once

#include <set>

#include "engine/training/records.h"
#include "engine/training/trainer.h"

namespace mantissa {

/// Turns what one run's steps and probes show into events, and says each thing once.
class RunMonitor {
public:
    /// The scale is falling once it is this far below where it last held, without having risen since.
    static constexpr double kWorryingFall = 256;

    struct State {
        std::set<std::pair<FindingKind, std::string>> said;
        std::optional<double> heldAt;
    };
    State state{};

    /// The event of a skip comes first.
    std::vector<EventRecord> review(int64_t step, const StepResult& result, const Trainer& trainer,
                                    const BatchSource& source);
    /// Those of a probe of a step that was applied.
    std::vector<EventRecord> review(int64_t step, const std::vector<Cause>& alarms);
    std::vector<EventRecord> reviewValidation(int64_t step, const std::optional<Cause>& cause,
                                              const BatchSource& source);

private:
    bool isNew(FindingKind kind, const std::string& layer) { return state.said.emplace(kind, layer).second; }
    std::optional<Cause> watchScale(const StepResult& result, double next);
};

}  // namespace mantissa
