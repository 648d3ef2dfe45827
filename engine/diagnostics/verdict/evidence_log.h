#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/diagnostics/range_forecast.h"
#include "engine/diagnostics/verdict/evidence.h"
#include "engine/training/records.h"

namespace mantissa {

/// Gathers a run's evidence from its records as they come. Its size does not grow with the run's length, and a
/// checkpoint holds all of it.
struct EvidenceLog {
    /// The mean losses over some consecutive steps that were applied.
    struct Block {
        int64_t steps = 0;
        double loss = 0, twinLoss = 0;
    };

    /// What is gathered so far. snapshot() adds what has to be worked out from the other members.
    Evidence gathered{};
    std::vector<Block> blocks{};
    int64_t stepsPerBlock = 1;
    std::vector<Scores> recentScores{};
    std::optional<int64_t> firstNonFiniteLoss{};  // Its step.
    int64_t scaleProbingSkips = 0;
    bool wasProbed = false;
    /// The layer that added the most error in the last probe.
    std::optional<EventRecord> worstLayer{};
    RangeForecaster ranges{};

    void add(const StepRecord& step);
    void add(const EventRecord& event);
    void add(const ProbeRecord& probe, bool scalesDynamically);
    /// A later result of the same step replaces the earlier.
    void add(const Scores& scores);
    /// Drops what was found in layers whose policies have changed. Any harm that they did still shows in the scores.
    void forget(const std::set<std::string>& layers);
    /// Returns the evidence up to now. The caller says how the run has ended.
    Evidence snapshot() const;
};

}  // namespace mantissa
