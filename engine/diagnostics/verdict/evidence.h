#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/numerics/framework.h"
#include "engine/training/events.h"

// What a run has shown about its policy. The verdict is a function of this alone.

namespace mantissa {

/// How far a model's answers are from float32's on the same rows. Of several outputs, the worst counts.
struct AnswerDivergence {
    int64_t answers = 0;
    int64_t notFinite = 0;  // The answers that are not finite where float32's are.
    /// For a classifier: the fraction of answers with the same top class, and the mean KL divergence from float32's.
    std::optional<double> agreement{}, kl{};
    /// The fraction of answers that changed although float32's choice was no near tie.
    double clearChanges = 0;
    /// The mean fraction of the probability that has moved to other classes: the total variation distance.
    double probabilityMoved = 0;
    /// For any other output: the error, relative to how much float32's predictions vary.
    std::optional<double> relativeError{};
};

/// How far off the nudged twin's weights start, as a fraction of each. One float32 ulp ends in the same drift, but
/// takes hundreds of steps to grow to where rounding begins.
inline constexpr float kNudge = 0x1p-10F;

/// Standard deviations of a run's gap to its twin that chance would give, each estimated in its own way from one run.
struct GapNoise {
    double overSteps = 0;  // From how the gap in the training loss wanders late in the run.
    double overRows = 0;   // From how the gap differs between validation batches.
    double nudged = 0;     // The gap of the nudged twin, if that trained to the end.
    double ofAccuracy = 0;
};

/// How much worse than its twin a run was in the second half of its steps, in order of time.
struct LateGaps {
    std::vector<double> training{};          // The mean gap in the training loss, over each of four stretches.
    std::vector<double> loss{}, accuracy{};  // At the last few validations.
};

/// One output's own loss, without its weight and the regularizers, either of which can hide its harm in the total.
struct OutputScores {
    std::string output{};
    double loss = 0, twinLoss = 0, trivialLoss = 0;
    double noise = 0;  // As GapNoise::overRows.
};

/// The results of a run and its twin on the same rows, in inference mode.
struct Scores {
    int64_t step = 0;
    bool isHeldOut = true;
    double loss = 0;
    std::optional<double> twinLoss{};
    std::optional<double> accuracy{}, twinAccuracy{};
    /// Those of the best constant prediction.
    std::optional<double> trivialLoss{}, trivialAccuracy{};
    /// These are empty unless the twin was trained beside the run.
    LateGaps gaps{};
    std::optional<GapNoise> noise{};
    std::vector<OutputScores> outputs{};  // Empty if the total is one output's loss and no more.
};

struct Evidence {
    Framework framework = Framework::Ideal;
    double tolerance = 0;  // The one that its project set.
    /// Whether it is about predictions alone. It then has no scores, and its steps are rows.
    bool isInference = false;
    /// Whether it is a job that ran in its framework, and was only watched. Such a run has no twin.
    bool isWatched = false;
    int64_t steps = 0, plannedSteps = 0;
    /// Whether it took all its steps, or as many as early stopping allowed.
    bool isComplete = false;
    bool hasTwin = false, twinFailed = false;
    /// Why the run's numbers ended it. Empty for any other end, such as a lack of memory.
    std::string failure{};
    /// The steps whose loss was not finite, where the twin's was.
    int64_t nonFiniteLosses = 0;
    /// Whether some format has less range than float32, and no probe has measured how much of it is left.
    bool hasUnmeasuredRange = false;
    /// How far the twin's training loss fell during the run.
    double twinProgress = 0;
    /// If early stopping ended it: how far the twin's validation loss has fallen since the run's own was at its best.
    double twinProgressSinceBest = 0;
    std::optional<Scores> scores{};
    /// The last answers against the twin's, and against float32's on the run's own weights. Only the second is free of
    /// chance.
    std::optional<AnswerDivergence> fromTwin{}, onSameWeights{};
    /// The weights' divergence from the twin, and the nudged twin's, at the last step that has both.
    struct Drift {
        int64_t step = 0;
        double divergence = 0, nudged = 0;
    };
    std::optional<Drift> drift{};
    /// The first event of each kind in each layer since its policy last changed, and the latest forecasts.
    std::vector<EventRecord> findings{};
};

}  // namespace mantissa
