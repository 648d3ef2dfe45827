#pragma once

#include <compare>
#include <string>

namespace mantissa {

/// A binary floating-point format laid out as in IEEE 754, with subnormals, infinities and NaN.
struct Format {
    int exponentBits = 8;
    int mantissaBits = 23;  // Stored bits, without the leading one.

    constexpr int maxExponent() const { return (1 << (exponentBits - 1)) - 1; }
    constexpr int minExponent() const { return 1 - maxExponent(); }

    /// Whether every value of `other` is a value of this format.
    constexpr bool holds(Format other) const {
        return exponentBits >= other.exponentBits && mantissaBits >= other.mantissaBits;
    }

    double largest() const;
    double smallestNormal() const;
    double smallestSubnormal() const;
    /// The largest relative error of rounding a value in the normal range.
    double unitRoundoff() const;
    std::string name() const;

    auto operator<=>(const Format&) const = default;
};

inline constexpr Format kFloat64{11, 52};
inline constexpr Format kFloat32{8, 23};
inline constexpr Format kFloat16{5, 10};
inline constexpr Format kBfloat16{8, 7};

/// The format of sums and statistics inside an operation on values of `format`.
constexpr Format accumulatorFor(Format format) {
    return format == kFloat64 ? kFloat64 : kFloat32;
}

}  // namespace mantissa
