#include "engine/ops/probe_operations.h"

#include <limits>

namespace mantissa {

ExponentHistogram::Limits ExponentHistogram::Limits::of(Format format, bool flushesSubnormals) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if (format == kFloat64) return {0, format.smallestNormal(), kInfinity};
    // Ties round to even, and both zero and the smallest normal value are even.
    const double half = format.smallestSubnormal() / 2, normal = format.smallestNormal() - half;
    const double tie = format.largest() + std::ldexp(1.0, format.maxExponent() - format.mantissaBits - 1);
    return {flushesSubnormals ? normal : std::nextafter(half, kInfinity), normal,
            std::isfinite(roundTo(tie, format)) ? std::nextafter(tie, kInfinity) : tie};
}

}  // namespace mantissa
