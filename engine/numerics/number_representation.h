#pragma once

// Parses and prints single numbers, and shows how a format represents them.

#include <string>
#include <string_view>

#include "engine/numerics/format.h"

namespace mantissa {

/// Reads "0.1", "6e-8", "0x1.8p3", "inf", "nan", a power such as "2^-14", or a fraction such as "1/3". Throws
/// InputError.
double parseNumber(std::string_view input);

/// Returns the shortest decimal text that reads back as exactly this double.
std::string exactDigits(double value);

/// The bit fields of a floating-point value, as strings of ones and zeros.
struct Bits {
    std::string sign, exponent, mantissa;
};

/// `value` must be representable in the format.
Bits bitsOf(double value, Format format);

/// The nearest values of a format that are strictly below and above a finite number. They are infinite past its range.
struct Neighbours {
    double below, above;
};

Neighbours neighboursOf(double value, Format format);

}  // namespace mantissa
