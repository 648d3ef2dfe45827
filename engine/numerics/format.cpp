#include "engine/numerics/format.h"

#include <charconv>
#include <cmath>

#include "engine/support/enum_names.h"

namespace mantissa {
namespace {

constexpr Names<Format, kNamedFormats.size()> kNames{"format",
                                                     {{{kFloat64, "float64"},
                                                       {kFloat32, "float32"},
                                                       {kBfloat16, "bfloat16"},
                                                       {kFloat16, "float16"},
                                                       {kFloat8E4m3, "float8_e4m3fn"},
                                                       {kFloat8E5m2, "float8_e5m2"}}}};

/// Removes `letter` and the digits after it from the front of `rest`, and returns their number.
std::optional<unsigned> takeBits(std::string_view& rest, char letter) {
    if (!rest.starts_with(letter)) return std::nullopt;
    unsigned bits = 0;
    const auto [end, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), bits);
    rest.remove_prefix(end - rest.data());
    return error == std::errc() ? std::optional(bits) : std::nullopt;
}

}  // namespace

Format Format::parse(std::string_view name) {
    if (const auto named = kNames.find(name)) return *named;
    std::string_view rest = name;
    const auto exponent = takeBits(rest, 'e'), mantissa = takeBits(rest, 'm');
    if (!exponent || !mantissa || !rest.empty()) {
        refuse("unknown format '{}'. Use one of: {}, or eXmY, such as e6m3.", name, joined(kNames.all()));
    }
    if (*exponent < 2 || *exponent > kFloat32.exponentBits || *mantissa > kFloat32.mantissaBits) {
        refuse("the format {} is out of range. It may have 2 to 8 exponent bits and 0 to 23 mantissa bits.", name);
    }
    return {static_cast<int>(*exponent), static_cast<int>(*mantissa)};
}

Format Format::parseElement(std::string_view name) {
    constexpr std::string_view kFinite = "fn";
    if (!name.starts_with('e') || !name.ends_with(kFinite)) return parse(name);
    Format format = parse(name.substr(0, name.size() - kFinite.size()));
    format.top = Top::Numbers;
    return format.bits() == kFloat8E4m3.bits() && format.exponentBits == kFloat8E4m3.exponentBits ? kFloat8E4m3
                                                                                                  : format;
}

std::string Format::name() const {
    for (const auto& [format, own] : kNames.entries) {
        if (format == *this) return std::string(own);
    }
    return fmt::format("e{}m{}{}", exponentBits, mantissaBits, hasInfinity() ? "" : "fn");
}

double Format::smallestSubnormal() const {
    return std::ldexp(1.0, minExponent() - mantissaBits);
}

double Format::unitRoundoff() const {
    return std::ldexp(1.0, -mantissaBits - 1);
}

}  // namespace mantissa
