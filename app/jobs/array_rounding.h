#pragma once

#include "engine/numerics/quantization.h"
#include "engine/numerics/random.h"
#include "engine/numerics/rounding.h"
#include "engine/ops/array.h"

namespace mantissa {

/// Rounds every element to `format`. The result holds doubles for float64, and otherwise floats. `key` seeds stochastic
/// rounding.
Array roundArray(const Array& array, Format format, const RoundingRule& rule, RandomKey key);

/// Quantizes the array to a scaled format, such as MXFP4, and dequantizes it to floats again. Blocks run along the last
/// axis.
Array quantizeArray(const Array& array, const Quantization& quantization, RandomKey key);

}  // namespace mantissa
