#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/diagnostics/verdict/evidence.h"
#include "engine/diagnostics/verdict/statistics.h"
#include "engine/support/enum_names.h"

// The one rule by which a policy is judged. docs/reference/verdict.md describes it.

namespace mantissa {

/// Whether the policy does harm that matters. Each is worse than the one before it.
enum class Safety { Safe, Inconclusive, Unsafe };

inline constexpr Names<Safety, 3> kSafeties{
    "safety", {{{Safety::Safe, "safe"}, {Safety::Inconclusive, "inconclusive"}, {Safety::Unsafe, "unsafe"}}}};

/// Whether its results differ from float32's at all.
enum class Difference { Baseline, NoDifferent, Worse, Better, Unknown };

inline constexpr Names<Difference, 5> kDifferences{"verdict",
                                                   {{{Difference::Baseline, "baseline"},
                                                     {Difference::NoDifferent, "no different"},
                                                     {Difference::Worse, "worse"},
                                                     {Difference::Better, "better"},
                                                     {Difference::Unknown, "unknown"}}}};

/// A figure of the runs and of their twins, as means over the seeds.
struct PairedFigure {
    double own = 0, twin = 0;
    /// How much worse the runs are. Empty if there is nothing to estimate chance from.
    std::optional<Interval> harm{};
    double allowed = 0;  // The harm that the tolerance allows.

    bool exceedsTolerance() const { return own - twin > allowed; }  // For a loss.
};

struct Verdict {
    /// What decided it. They are grouped by the safety that they give, and code compares them by this order.
    enum class Reason {
        // Unsafe.
        NotFinite,
        OverflowAhead,
        Harm,
        AnswersChange,
        // Inconclusive.
        Float32Fails,
        NoTwin,
        NoScores,
        NothingLearnt,
        StoppedEarly,
        OpenFinding,
        UnmeasuredRange,
        Chance,
        Unfinished,
        // Safe.
        WithinTolerance,
    };

    Safety safety = Safety::Inconclusive;
    Reason reason = Reason::NoScores;
    Difference difference = Difference::Unknown;
    double tolerance = 0;
    std::optional<PairedFigure> loss{}, accuracy{};
    /// The loss of the one output that is furthest beyond its tolerance, and its name, if that differs from the total.
    std::optional<PairedFigure> outputLoss{};
    std::string output{};
    /// The answers against float32's on the same weights, over all the seeds.
    std::optional<AnswerDivergence> answers{};
    int64_t seedsNeeded = 0;  // Under Reason::Chance, about how many would settle it.
    /// The findings that bear on it, the gravest first. Those that the results have shown to be harmless are left out.
    std::vector<EventRecord> findings{};
    /// The kinds of those that results without harm would not answer.
    std::set<FindingKind> openFindings{};
    /// Says the framework, the harm, the layer and the next step.
    std::string message{};
    /// Only the reason, in a few words: "the loss is 23% above float32's".
    std::string brief{};

    /// Returns the gravest finding that names a layer, or null if there is none or the verdict is safe.
    const EventRecord* worstLayerFinding() const;
};

/// Judges one run, or several that differ only in their seed. Without a tolerance, it takes the first run's.
Verdict judge(std::span<const Evidence> runs, std::optional<double> tolerance = {});

inline Verdict judge(const Evidence& run, std::optional<double> tolerance = {}) {
    return judge({&run, 1}, tolerance);
}

/// Whether the verdict's estimate of some harm is beyond the tolerance, be it by chance or not.
bool looksHarmed(const Verdict& verdict);

}  // namespace mantissa
