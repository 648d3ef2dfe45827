#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "engine/support/host_device.h"

namespace mantissa {

/// Returns 2^exponent, for an exponent from -1022 to 1023. It is many times faster than ldexp().
MANTISSA_PORTABLE constexpr double exactPowerOfTwo(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
}

/// A binary floating-point format with a sign, subnormals and a bias as in IEEE 754.
struct Format {
    /// What the highest exponent encodes.
    enum class Top {
        InfinityAndNan,
        /// Finite numbers, except for one NaN with every bit set, as in float8_e4m3fn.
        NumbersAndNan,
        Numbers,
    };

    int exponentBits = 8;
    int mantissaBits = 23;  // Stored bits, without the leading one.
    Top top = Top::InfinityAndNan;

    /// Reads a name such as "bfloat16" or "e6m3". Throws InputError.
    static Format parse(std::string_view name);
    /// As parse(), but also reads the formats of scaled operands that have only numbers, such as "e2m1fn".
    static Format parseElement(std::string_view name);
    std::string name() const;

    constexpr int bits() const { return 1 + exponentBits + mantissaBits; }
    constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }
    constexpr bool hasInfinity() const { return top == Top::InfinityAndNan; }
    constexpr int maxExponent() const { return hasInfinity() ? bias() : bias() + 1; }
    constexpr int minExponent() const { return 1 - bias(); }

    /// Whether every value of `other` is a value of this format.
    constexpr bool holds(Format other) const {
        return *this == other || (hasInfinity() && maxExponent() >= other.maxExponent() &&
                                  exponentBits >= other.exponentBits && mantissaBits >= other.mantissaBits);
    }

    MANTISSA_PORTABLE double largest() const {
        return (2 - (top == Top::NumbersAndNan ? 2 : 1) * exactPowerOfTwo(-mantissaBits)) *
               exactPowerOfTwo(maxExponent());
    }
    MANTISSA_PORTABLE double smallestNormal() const { return exactPowerOfTwo(minExponent()); }
    double smallestSubnormal() const;
    /// The largest relative error of rounding a value in the normal range.
    double unitRoundoff() const;

    auto operator<=>(const Format&) const = default;
};

inline constexpr Format kFloat64{11, 52};
inline constexpr Format kFloat32{8, 23};
inline constexpr Format kTf32{8, 10};
inline constexpr Format kFloat16{5, 10};
inline constexpr Format kBfloat16{8, 7};
inline constexpr Format kFloat8E5m2{5, 2};
inline constexpr Format kFloat8E4m3{4, 3, Format::Top::NumbersAndNan};
/// These have neither infinity nor NaN, so they cannot show an overflow. They are used only for scaled operands.
inline constexpr Format kFloat6E3m2{3, 2, Format::Top::Numbers};
inline constexpr Format kFloat6E2m3{2, 3, Format::Top::Numbers};
inline constexpr Format kFloat4E2m1{2, 1, Format::Top::Numbers};

/// The formats that Format::parse() knows by name, besides the "eXmY" spelling.
inline constexpr std::array kNamedFormats{kFloat64, kFloat32, kBfloat16, kFloat16, kFloat8E4m3, kFloat8E5m2};

/// Returns the format in which an operation on values of `format` accumulates sums and statistics.
constexpr Format accumulatorFor(Format format) {
    return format == kFloat64 ? kFloat64 : kFloat32;
}

}  // namespace mantissa
