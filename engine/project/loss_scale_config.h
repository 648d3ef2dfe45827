#pragma once

// Converts LossScaleSettings to and from the keys of a project file.

#include "engine/model/config_schema.h"
#include "engine/numerics/loss_scaler.h"

namespace mantissa {

const Fields& lossScaleFields();

/// Reads and validates the settings. Throws InputError.
LossScaleSettings lossScaleFromConfig(const Config& config);

/// Sets the mode from `given`, which is a mode's name or a fixed scale. Throws InputError.
void parseLossScaleInto(const std::string& given, LossScaleSettings& settings);

/// Returns the mode and each setting that differs from its default, as lossScaleFromConfig() reads them.
Config lossScaleToConfig(const LossScaleSettings& settings);

}  // namespace mantissa
