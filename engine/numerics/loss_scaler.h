#pragma once

#include <cstdint>

#include "engine/support/names.h"

namespace mantissa {

enum class LossScaleMode { Auto, Dynamic, Fixed, Off };

inline constexpr Names<LossScaleMode, 4> kLossScaleModes{"loss scale mode",
                                                         {{{LossScaleMode::Auto, "auto"},
                                                           {LossScaleMode::Dynamic, "dynamic"},
                                                           {LossScaleMode::Fixed, "fixed"},
                                                           {LossScaleMode::Off, "off"}}}};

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

/// What follows from one step's gradients. Every outcome but the first two ends the run.
enum class StepOutcome { Applied, Skipped, SkippedAtFloor, TooManySkips, NotFinite, UpdateOverflowed };

class LossScaler {
public:
    /// All that steps change.
    struct State {
        double scale = 1;
        int64_t goodSteps = 0;
        int64_t consecutiveSkips = 0;
    };

    /// `narrowRange` settles Auto: whether any layer computes in a format with less range than float32.
    LossScaler(const LossScaleSettings& settings, bool narrowRange);
    /// For a change of policy. While that turns scaling off, the scale waits where it was.
    void setNarrowRange(bool narrowRange) { narrowRange_ = narrowRange; }

    /// Never Auto.
    LossScaleMode mode() const;
    /// Always a float32 value.
    double scale() const { return mode() == LossScaleMode::Off ? 1 : state_.scale; }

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
