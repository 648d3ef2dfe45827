#include "engine/numerics/format.h"

#include <cmath>

#include "engine/support/text.h"

namespace mantissa {

double Format::largest() const {
    return std::ldexp(2 - std::ldexp(1.0, -mantissaBits), maxExponent());
}

double Format::smallestNormal() const {
    return std::ldexp(1.0, minExponent());
}

double Format::smallestSubnormal() const {
    return std::ldexp(1.0, minExponent() - mantissaBits);
}

double Format::unitRoundoff() const {
    return std::ldexp(1.0, -mantissaBits - 1);
}

std::string Format::name() const {
    if (*this == kFloat64) return "float64";
    if (*this == kFloat32) return "float32";
    if (*this == kFloat16) return "float16";
    if (*this == kBfloat16) return "bfloat16";
    return text('e', exponentBits, 'm', mantissaBits);
}

}  // namespace mantissa
