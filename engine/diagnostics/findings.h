#pragma once

#include "engine/numerics/format.h"
#include "engine/support/enum_names.h"

namespace mantissa {

enum class FindingKind {
    // Why a step was not finite.
    ScaleProbing,
    ForwardOverflow,
    BackwardOverflow,
    UpdateOverflow,
    NotANumber,
    ScaleOverflow,
    BadData,
    BadWeights,
    // What goes wrong while every step is applied.
    SilentOverflow,
    GradientUnderflow,
    ValueUnderflow,
    LostUpdates,
    FallingScale,
    RuinedStatistics,
    // What the ranges foretell.
    OverflowAhead,
    VanishingAhead,
    LowHeadroom,
    SlotUnderflow,
    // What explains a run's harm, once it has shown.
    MergedInputs,
    SharedOffset,
    Outlier,
    StalledState,
    FrequentSkips,
    HiddenUpdates,
    RoundingError,
    // What one of the framework's back ends would do, though the run does not.
    BackendFault,
    // What is harmless under the framework ideal, but may fail in a real one.
    AttentionScores,
    LossIntermediate,
    Epsilon,
    PoisonedStatistics,
    // What a narrower format would make of a watched job's values.
    Float16Overflow,
    Float16Flush,
    Float8Overflow,
    Float8Flush,
};

inline constexpr Names<FindingKind, 34> kFindingKinds{"kind of finding",
                                                      {{{FindingKind::ScaleProbing, "scale-probing"},
                                                        {FindingKind::ForwardOverflow, "forward-overflow"},
                                                        {FindingKind::BackwardOverflow, "backward-overflow"},
                                                        {FindingKind::UpdateOverflow, "update-overflow"},
                                                        {FindingKind::NotANumber, "not-a-number"},
                                                        {FindingKind::ScaleOverflow, "scale-overflow"},
                                                        {FindingKind::BadData, "bad-data"},
                                                        {FindingKind::BadWeights, "bad-weights"},
                                                        {FindingKind::SilentOverflow, "silent-overflow"},
                                                        {FindingKind::GradientUnderflow, "gradient-underflow"},
                                                        {FindingKind::ValueUnderflow, "value-underflow"},
                                                        {FindingKind::LostUpdates, "lost-updates"},
                                                        {FindingKind::FallingScale, "falling-scale"},
                                                        {FindingKind::RuinedStatistics, "ruined-statistics"},
                                                        {FindingKind::OverflowAhead, "overflow-ahead"},
                                                        {FindingKind::VanishingAhead, "vanishing-ahead"},
                                                        {FindingKind::LowHeadroom, "low-headroom"},
                                                        {FindingKind::SlotUnderflow, "slot-underflow"},
                                                        {FindingKind::MergedInputs, "merged-inputs"},
                                                        {FindingKind::SharedOffset, "shared-offset"},
                                                        {FindingKind::Outlier, "outlier"},
                                                        {FindingKind::StalledState, "stalled-state"},
                                                        {FindingKind::FrequentSkips, "frequent-skips"},
                                                        {FindingKind::HiddenUpdates, "hidden-updates"},
                                                        {FindingKind::RoundingError, "rounding-error"},
                                                        {FindingKind::BackendFault, "backend-fault"},
                                                        {FindingKind::AttentionScores, "attention-scores"},
                                                        {FindingKind::LossIntermediate, "loss-intermediate"},
                                                        {FindingKind::Epsilon, "epsilon"},
                                                        {FindingKind::PoisonedStatistics, "poisoned-statistics"},
                                                        {FindingKind::Float16Overflow, "float16-overflow"},
                                                        {FindingKind::Float16Flush, "float16-flush"},
                                                        {FindingKind::Float8Overflow, "float8-overflow"},
                                                        {FindingKind::Float8Flush, "float8-flush"}}}};

constexpr bool explainsASkip(FindingKind kind) {
    return kind <= FindingKind::BadWeights;
}
constexpr bool isForecast(FindingKind kind) {
    return kind == FindingKind::OverflowAhead || kind == FindingKind::VanishingAhead;
}

/// Whether the finding matters only in a run that is harmed. Such things also go on in healthy runs.
constexpr bool explainsHarm(FindingKind kind) {
    return kind >= FindingKind::MergedInputs && kind <= FindingKind::RoundingError;
}

/// Whether the finding is about another framework or another format than the run's.
constexpr bool isPortabilityProblem(FindingKind kind) {
    return kind >= FindingKind::AttentionScores;
}

/// The facts behind a message.
struct Finding {
    FindingKind kind = FindingKind::NotANumber;
    std::string tensor{};  // Such as "the gradient of its kernel".
    /// The value before rounding, a forecast's step, a factor, or else the fraction that the message gives.
    std::optional<double> value{};
    std::optional<Format> format{};
    std::optional<int64_t> row{};   // The row's index in the data source.
    std::optional<int64_t> rank{};  // The process that met it, in a watched job that has several.

    /// Whether running its layer in float32 could have saved the step.
    bool wideningMayCure() const;
};

/// The part of a training step in which something went wrong.
enum class StepPass { Forward, Backward, Update };

inline constexpr Names<StepPass, 3> kStepPasses{
    "pass", {{{StepPass::Forward, "forward"}, {StepPass::Backward, "backward"}, {StepPass::Update, "update"}}}};

/// Something that went wrong in a step, and where.
struct Cause {
    std::string layer;  // Empty if no layer is to blame.
    StepPass pass;
    std::string message;
    Finding finding{};
    /// The layers whose moving statistics the step's forward pass would make NaN or infinite.
    std::vector<std::string> poisoned{};
};

/// Returns a heading, such as "Forward overflow".
std::string titleOf(FindingKind kind);
/// Returns what the finding means, and what to do about it.
std::string adviceOn(const Finding& finding);

/// Returns a rank by which to sort findings. The gravest kind has the lowest.
int gravityRankOf(FindingKind kind);

/// Formats a number as "65,504", or as "3.39e+38" where that would be long.
std::string describeMagnitude(double value);
/// Formats a measured value as people write it: to four digits, but "37,880" and not "3.788e+04".
std::string describeQuantity(double value);
/// Formats a fraction as "12%" or "0.03%". Nothing below 1 is rounded up to "100%".
std::string describePercent(double fraction);

}  // namespace mantissa
