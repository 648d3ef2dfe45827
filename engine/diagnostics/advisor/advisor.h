#pragma once

#include "engine/ops/backend.h"
#include "engine/project/training_config.h"
#include "engine/support/cancelled.h"
#include "engine/training/batches.h"

namespace mantissa {

struct AdviceLimits {
    /// The largest TrialRun::gapTo() that still counts as training like float32, beyond what noise explains.
    double tolerance = 0.02;
    double seconds = 60;
    /// The number of steps in each trial. 0 takes as many as the time allows, up to 200.
    int64_t steps = 0;
};

struct Advice {
    enum class Outcome {
        Found,
        /// The variant meets the tolerance, but time ran out, and fewer float32 layers might do.
        FoundNotMinimal,
        NoneMeets,
        OutOfTime,
        Float32Fails,
        Stopped,
    };
    /// A layer that stays in float32, and why.
    struct KeptLayer {
        std::string layer;
        std::string evidence;
    };

    Outcome outcome = Outcome::Stopped;
    std::string summary{};
    std::optional<Variant> variant{};
    std::vector<KeptLayer> kept{};  // In the graph's order.
    std::optional<double> gap{};
    int64_t steps = 0, trials = 0;
};

inline constexpr Names<Advice::Outcome, 6> kAdviceOutcomes{"outcome",
                                                           {{{Advice::Outcome::Found, "found"},
                                                             {Advice::Outcome::FoundNotMinimal, "found-not-minimal"},
                                                             {Advice::Outcome::NoneMeets, "none"},
                                                             {Advice::Outcome::OutOfTime, "out-of-time"},
                                                             {Advice::Outcome::Float32Fails, "float32-fails"},
                                                             {Advice::Outcome::Stopped, "cancelled"}}}};

struct AdviceRequest {
    const Graph& graph;
    const Weights& weights;
    const TrainingConfig& training;
    /// The variant whose global policy is the target. The search starts from its layer overrides.
    Variant variant;
    AdviceLimits limits{};
    Cancelled cancelled{};
    /// Called after each trial, with a sentence about it and the fraction of the time limit that has passed.
    std::function<void(const std::string&, double)> progress{};
};

/// Searches for a minimal set of layers to keep in float32, such that the model trains as it does in float32. Throws
/// InputError.
Advice advise(const AdviceRequest& request, BatchSource& source, Backend& backend);

}  // namespace mantissa
