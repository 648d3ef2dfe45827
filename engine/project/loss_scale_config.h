#pragma once

// LossScaleSettings by the keys that a project gives them.

#include "engine/model/fields.h"
#include "engine/numerics/loss_scaler.h"

namespace mantissa {

const Fields& lossScaleFields();

/// Throws InputError.
LossScaleSettings lossScaleFrom(const Config& config);

/// `given` is a mode's name, or a fixed scale. Throws InputError.
void chooseLossScale(const std::string& given, LossScaleSettings& settings);

/// The mode, and whatever differs from the defaults.
Config lossScaleConfig(const LossScaleSettings& settings);

}  // namespace mantissa
