#include "engine/numerics/loss_scaler.h"

#include <algorithm>
#include <cmath>

#include "engine/numerics/rounding.h"

namespace mantissa {

void LossScaleSettings::validate() const {
    const auto require = [](bool holds, const std::string& rule, const auto& value) {
        if (!holds) refuse("the loss scale's {}, not {}.", rule, value);
    };
    const auto shown = [](double value) { return fmt::format("{:g}", value); };
    require(minimum >= kFloat32.smallestNormal() && maximum <= kFloat32.largest() && minimum <= maximum,
            "minimum and maximum must be positive float32 values in that order",
            fmt::format("{:g} and {:g}", minimum, maximum));
    require(initial >= minimum && initial <= maximum,
            fmt::format("value must lie between {:g} and {:g}", minimum, maximum), shown(initial));
    require(growthInterval >= 1, "growth_interval must be at least 1", growthInterval);
    require(growthFactor >= 1, "growth_factor must be at least 1", shown(growthFactor));
    require(backoffFactor > 0 && backoffFactor < 1, "backoff_factor must lie between 0 and 1", shown(backoffFactor));
    require(maxConsecutiveSkips >= 1, "max_consecutive_skips must be at least 1", maxConsecutiveSkips);
}

LossScaler::LossScaler(const LossScaleSettings& settings, bool scalesByDefault, const SkipRules& rules)
    : settings_(settings),
      scalesByDefault_(scalesByDefault),
      rules_(rules),
      state_{roundTo(settings.initial, kFloat32)} {
    settings_.validate();
    if (rules.boundsScale) return;
    settings_.minimum = kFloat32.smallestNormal();
    settings_.maximum = exactPowerOfTwo(kFloat32.maxExponent());
}

LossScaleMode LossScaler::mode() const {
    if (settings_.mode != LossScaleMode::Auto) return settings_.mode;
    return scalesByDefault_ ? LossScaleMode::Dynamic : LossScaleMode::Off;
}

StepOutcome LossScaler::update(bool gradientsFinite) {
    const bool dynamic = mode() == LossScaleMode::Dynamic;
    const auto multiplied = [this](double factor) {
        const double next = std::max(state_.scale * factor, settings_.minimum);
        return roundTo(rules_.boundsScale ? std::min(next, settings_.maximum) : next, kFloat32);
    };
    if (gradientsFinite) {
        state_.consecutiveSkips = 0;
        if (dynamic && ++state_.goodSteps >= settings_.growthInterval) {
            state_.goodSteps = 0;
            state_.scale = multiplied(settings_.growthFactor);
        }
        return StepOutcome::Applied;
    }
    if (mode() == LossScaleMode::Off) return StepOutcome::NotFinite;
    if (!dynamic && !rules_.skipsUnderFixedScale) return StepOutcome::NotSkipped;
    state_.goodSteps = 0;
    if (dynamic) {
        if (std::isinf(state_.scale)) return StepOutcome::SkippedAtInfinity;
        if (state_.scale <= roundTo(settings_.minimum, kFloat32)) return StepOutcome::SkippedAtFloor;
        state_.scale = multiplied(settings_.backoffFactor);
    }
    return ++state_.consecutiveSkips >= settings_.maxConsecutiveSkips ? StepOutcome::TooManySkips
                                                                      : StepOutcome::Skipped;
}

}  // namespace mantissa
