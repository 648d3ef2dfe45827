#pragma once

#include "engine/numerics/format.h"
#include "engine/support/names.h"

namespace mantissa {

enum class Trouble {
    // Why a step was not finite.
    ScaleProbing,
    ForwardOverflow,
    BackwardOverflow,
    UpdateOverflow,
    NotANumber,
    BadData,
    BadWeights,
    // What goes wrong while every step is applied.
    SilentOverflow,
    GradientUnderflow,
    ValueUnderflow,
    LostUpdates,
    FallingScale,
    // What Mantissa's rules make harmless, and another framework's may not.
    AttentionScores,
    LossIntermediate,
    Epsilon,
    PoisonedStatistics,
};

inline constexpr Names<Trouble, 16> kTroubles{"kind of finding",
                                              {{{Trouble::ScaleProbing, "scale-probing"},
                                                {Trouble::ForwardOverflow, "forward-overflow"},
                                                {Trouble::BackwardOverflow, "backward-overflow"},
                                                {Trouble::UpdateOverflow, "update-overflow"},
                                                {Trouble::NotANumber, "not-a-number"},
                                                {Trouble::BadData, "bad-data"},
                                                {Trouble::BadWeights, "bad-weights"},
                                                {Trouble::SilentOverflow, "silent-overflow"},
                                                {Trouble::GradientUnderflow, "gradient-underflow"},
                                                {Trouble::ValueUnderflow, "value-underflow"},
                                                {Trouble::LostUpdates, "lost-updates"},
                                                {Trouble::FallingScale, "falling-scale"},
                                                {Trouble::AttentionScores, "attention-scores"},
                                                {Trouble::LossIntermediate, "loss-intermediate"},
                                                {Trouble::Epsilon, "epsilon"},
                                                {Trouble::PoisonedStatistics, "poisoned-statistics"}}}};

constexpr bool explainsASkip(Trouble kind) {
    return kind <= Trouble::BadWeights;
}
constexpr bool harmsOnlyElsewhere(Trouble kind) {
    return kind >= Trouble::AttentionScores;
}

/// The facts behind a message.
struct Finding {
    Trouble kind = Trouble::NotANumber;
    std::string tensor{};           // Such as "the gradient of its kernel".
    std::optional<double> value{};  // Before rounding, or else the share that the message gives.
    std::optional<Format> format{};
    std::optional<int64_t> row{};  // As the data's source knows it.

    /// Whether running its layer in float32 could have saved the step.
    bool wideningMayCure() const;
};

/// Something that went wrong in a step, and where.
struct Cause {
    std::string layer;  // Empty if the fault is in no layer.
    std::string pass;   // "forward", "backward" or "update".
    std::string message;
    Finding finding{};
    /// The layers whose moving statistics would have become NaN or infinite, had the step not been skipped.
    std::vector<std::string> poisoned{};
};

/// "Forward overflow"
std::string titleOf(Trouble kind);
/// What it means, and what to do about it.
std::string adviceOn(const Finding& finding);

/// "65,504", or "3.39e+38" where that would be long.
std::string describeMagnitude(double value);
/// "12%", or "0.03%". Only all is 100%.
std::string describeShare(double share);

}  // namespace mantissa
