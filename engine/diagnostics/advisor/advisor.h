#pragma once

#include "engine/ops/backend.h"
#include "engine/project/training_config.h"
#include "engine/support/cancelled.h"
#include "engine/training/batches.h"

namespace mantissa {

struct AdviceLimits {
    /// The largest ShortRun::gapTo() that still counts as training like float32, beyond what chance explains.
    double tolerance = 0.02;
    double seconds = 60;
    /// Of each short run. 0 takes as many as the time allows, up to 200.
    int64_t steps = 0;
};

struct Advice {
    enum class Outcome {
        Found,
        /// The variant meets the tolerance, but fewer layers might too.
        FoundInTime,
        NoneMeets,
        OutOfTime,
        Float32Fails,
        Stopped,
    };
    struct Kept {
        std::string layer;
        std::string evidence;
    };

    Outcome outcome = Outcome::Stopped;
    std::string summary{};
    std::optional<Variant> variant{};
    std::vector<Kept> kept{};  // In the graph's order.
    std::optional<double> gap{};
    int64_t steps = 0, trials = 0;
};

inline constexpr Names<Advice::Outcome, 6> kAdviceOutcomes{"outcome",
                                                           {{{Advice::Outcome::Found, "found"},
                                                             {Advice::Outcome::FoundInTime, "found-not-minimal"},
                                                             {Advice::Outcome::NoneMeets, "none"},
                                                             {Advice::Outcome::OutOfTime, "out-of-time"},
                                                             {Advice::Outcome::Float32Fails, "float32-fails"},
                                                             {Advice::Outcome::Stopped, "cancelled"}}}};

struct AdviceRequest {
    const Graph& graph;
    const Weights& weights;
    const TrainingConfig& training;
    /// Under the target policy. The search starts from its own layer policies.
    Variant variant;
    AdviceLimits limits{};
    Cancelled cancelled{};
    /// Told of each short run as it ends, in words, and of the share of the time that has gone.
    std::function<void(const std::string&, double)> progress{};
};

/// Looks for layers to run in float32, such that the rest trains like float32 and no one of them can be spared. Throws
/// InputError.
Advice advise(const AdviceRequest& request, BatchSource& source, Backend& backend);

}  // namespace mantissa
