#include "engine/numerics/number_representation.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <charconv>
#include <cmath>
#include <limits>

#include "engine/numerics/rounding.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

double parsePower(std::string_view part, std::string_view input) {
    part = trimmed(part);
    const double sign = part.starts_with('-') ? -1 : 1;
    if (part.starts_with('-') || part.starts_with('+')) part.remove_prefix(1);
    const size_t caret = part.find('^');
    std::string_view digits = trimmed(part.substr(0, caret));
    const bool hexadecimal = digits.starts_with("0x") || digits.starts_with("0X");
    digits.remove_prefix(hexadecimal ? 2 : 0);

    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value,
                                              hexadecimal ? std::chars_format::hex : std::chars_format::general);
    const bool chained = caret != part.rfind('^');
    if (error == std::errc::invalid_argument || end != digits.data() + digits.size() || digits[0] == '-' || chained) {
        refuse("'{}' is not a number. Write one as 0.1, 6e-8, 2^-14 or 1/3.", input);
    }
    if (error != std::errc()) refuse("'{}' is outside the range of float64.", input);
    return sign * (caret == part.npos ? value : std::pow(value, parsePower(part.substr(caret + 1), input)));
}

std::string lowBits(uint64_t value, int count) {
    return std::bitset<64>(value).to_string().substr(64 - count);
}

}  // namespace

double parseNumber(std::string_view input) {
    const size_t slash = input.find('/');
    const double value = parsePower(input.substr(0, slash), input);
    return slash == input.npos ? value : value / parsePower(input.substr(slash + 1), input);
}

std::string exactDigits(double value) {
    if (std::isnan(value)) return "nan";
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

Bits bitsOf(double value, Format format) {
    constexpr uint64_t kOnes = ~uint64_t{0};
    uint64_t exponent = kOnes, mantissa = 0;
    if (std::isnan(value)) {
        mantissa = format.hasInfinity() ? (uint64_t{1} << format.mantissaBits) / 2 : kOnes;
    } else if (std::isfinite(value)) {
        const bool normal = std::abs(value) >= format.smallestNormal();
        const int power = normal ? std::ilogb(value) : format.minExponent();
        exponent = normal ? power + format.bias() : 0;
        mantissa = static_cast<uint64_t>(std::ldexp(std::abs(value), format.mantissaBits - power));
    }
    return {std::signbit(value) ? "1" : "0", lowBits(exponent, format.exponentBits),
            lowBits(mantissa, format.mantissaBits)};
}

Neighbours neighboursOf(double value, Format format) {
    if (value == 0) return {-format.smallestSubnormal(), format.smallestSubnormal()};
    const RoundingRule inward = RoundingRule::standard(RoundingMode::TowardZero);
    const double size = std::abs(value), floor = roundTo(size, format, inward);
    const double inner = floor < size ? floor : roundTo(std::nextafter(size, 0.0), format, inward);
    const int power = floor < format.smallestNormal() ? format.minExponent() : std::ilogb(floor);
    const double outer = floor == format.largest() ? kInfinity : floor + std::ldexp(1.0, power - format.mantissaBits);
    return value > 0 ? Neighbours{inner, outer} : Neighbours{-outer, -inner};
}

}  // namespace mantissa
