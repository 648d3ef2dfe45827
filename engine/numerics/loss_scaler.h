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

/// The settings of a LossScaler. Auto means Dynamic where the framework would scale unasked, and otherwise Off.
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

/// What a framework does with a step whose gradients are not finite.
struct SkipRules {
    /// Whether it is skipped under a fixed loss scale too. Otherwise it ruins the weights.
    bool skipsUnderFixedScale = true;
    /// Whether the settings' minimum and maximum hold. Otherwise the scale can grow to infinity, and stay there.
    bool boundsScale = true;
    /// Whether a skipped step still moves the moving statistics and the states of stateful layers. Those then never
    /// cause a skip themselves.
    bool movesStatistics = false;
};

/// What happened to one training step. Every outcome but the first two ends the run.
enum class StepOutcome {
    Applied,
    Skipped,
    SkippedAtFloor,
    SkippedAtInfinity,
    TooManySkips,
    NotFinite,
    NotSkipped,
    UpdateOverflowed
};

/// Static or dynamic loss scaling, like PyTorch's GradScaler and Keras's LossScaleOptimizer.
class LossScaler {
public:
    /// The state that changes from step to step, which a checkpoint saves.
    struct State {
        double scale = 1;
        int64_t goodSteps = 0;
        int64_t consecutiveSkips = 0;
    };

    /// `scalesByDefault` resolves Auto.
    LossScaler(const LossScaleSettings& settings, bool scalesByDefault, const SkipRules& rules = {});
    /// Call this when the policy changes. If that turns scaling off, the scale is kept until it is turned on again.
    void setScalesByDefault(bool scales) { scalesByDefault_ = scales; }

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
    bool scalesByDefault_;
    SkipRules rules_;
    State state_;
};

}  // namespace mantissa
