#include "engine/numerics/rounding.h"

#include "engine/numerics/rounding_definition.h"

namespace mantissa {
namespace {

using definition::convertedInfinity;
using definition::convertedOverflow;

int32_t floatBitsOf(double value) {
    return std::bit_cast<int32_t>(static_cast<float>(value));
}

}  // namespace

double roundTo(double value, Format format, const RoundingRule& rule, uint32_t noise) {
    return definition::rounded(value, format, rule, noise);
}

FloatRounder::FloatRounder(Format format, const RoundingRule& rule)
    : droppedBits_(static_cast<uint32_t>(kFloat32.mantissaBits - format.mantissaBits)),
      keptMask_(~((1U << droppedBits_) - 1)),
      belowHalf_(~keptMask_ >> 1U),
      canTie_(droppedBits_ > 0 ? 1 : 0),
      alwaysOdd_(format.mantissaBits == 0 ? 1 : 0),
      ulpsPerBit_(std::ldexp(1.0F, -static_cast<int>(droppedBits_))),
      flushedBelow_(rule.flushes ? floatBitsOf(format.smallestNormal()) : 0),
      largest_(floatBitsOf(format.largest())),
      overflow_(floatBitsOf(convertedOverflow(format, rule))),
      firstNan_(std::isnan(convertedInfinity(format)) ? kInfinity : kInfinity + 1) {
    if (format.exponentBits == kFloat32.exponentBits && format.mantissaBits > 0) return;
    evenlySpacedBelow_ = floatBitsOf(format.smallestNormal());
    smallestSubnormal_ = static_cast<float>(format.smallestSubnormal());
    ulpsPerUnit_ = 1 / smallestSubnormal_;
    subnormalShift_ = std::ldexp(smallestSubnormal_, kFloat32.mantissaBits);
}

}  // namespace mantissa
