#pragma once

#include <cstdint>

#include "engine/support/enum_names.h"

namespace mantissa {

enum class LossScaleMode { Auto, Dynamic, Fixed, Off };

inline constexpr Names<LossScaleMode, 4> kLossScaleModes{"loss scale mode",
                                                         {{{LossScaleMode::Auto, "auto"},
                                                           {LossScaleMode::Dynamic, "dynamic"},
                                                           {LossScaleMode::Fixed, "fixed"},
                                                           {LossScaleMode::Off, "off"}}}};

/// The settings of a LossScaler. Auto means Dynamic if any layer has less range than float32, and otherwise Off.
struct LossScaleSettings {
    LossScaleMode mode = LossScaleMode::Auto;
    double initial = 0x1p15;  // Also the fixed scale.
    int64_t growthInterval = 2000;
    double growthFactor = 2;
    double backoffFactor = 0.5;
    double minimum = 0x1p-24;
    double maximum = 0x1p64;
    int64_t maxConsecutiveSkips = 100;

    /// Throws InputError.
    void validate() const;

    bool operator==(const LossScaleSettings&) const = default;
};

/// What happened to one training step. Every outcome but the first two ends the run.
enum class StepOutcome { Applied, Skipped, SkippedAtFloor, TooManySkips, NotFinite, UpdateOverflowed };

/// Static or dynamic loss scaling, like PyTorch's GradScaler and Keras's LossScaleOptimizer.
class LossScaler {
public:
    /// The state that changes from step to step, which a checkpoint saves.
    struct State {
        double scale = 1;
        int64_t goodSteps = 0;
        int64_t consecutiveSkips = 0;
    };

    /// `narrowRange` says whether any layer computes in a format with less range than float32. It resolves Auto.
    LossScaler(const LossScaleSettings& settings, bool narrowRange);
    /// Call this when the policy changes. If that turns scaling off, the scale is kept until it is turned on again.
    void setNarrowRange(bool narrowRange) { narrowRange_ = narrowRange; }

    /// Returns the mode in effect, which is never Auto.
    LossScaleMode mode() const;
    /// Returns the current scale, which is always representable in float32.
    double scale() const { return mode() == LossScaleMode::Off ? 1 : state_.scale; }

    /// Grows or backs off the scale after a step, and says whether the step is applied.
    StepOutcome update(bool gradientsFinite);

    const LossScaleSettings& settings() const { return settings_; }
    const State& state() const { return state_; }
    void restore(const State& state) { state_ = state; }

private:
    LossScaleSettings settings_;
    bool narrowRange_;
    State state_;
};

}  // namespace mantissa
