#include "engine/numerics/rounding.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace mantissa {

double roundTo(double value, Format format) {
    if (format == kFloat64 || value == 0 || std::isinf(value)) return value;
    if (std::isnan(value)) return std::numeric_limits<double>::quiet_NaN();
    const int spacing = std::max(std::ilogb(value), format.minExponent()) - format.mantissaBits;
    const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -spacing)), spacing);
    const bool overflows = std::abs(rounded) > format.largest();
    return overflows ? std::copysign(std::numeric_limits<double>::infinity(), value) : rounded;
}

FloatRounder::FloatRounder(Format format)
    : droppedBits_(static_cast<uint32_t>(kFloat32.mantissaBits - format.mantissaBits)),
      belowHalf_(((1U << droppedBits_) - 1) >> 1U),
      keptMask_(~((1U << droppedBits_) - 1)),
      smallestNormal_(std::bit_cast<int32_t>(static_cast<float>(format.smallestNormal()))),
      largest_(std::bit_cast<int32_t>(static_cast<float>(format.largest()))),
      subnormalShift_(static_cast<float>(std::ldexp(format.smallestSubnormal(), kFloat32.mantissaBits))) {}

}  // namespace mantissa
