#pragma once

// Reads the numbers that users type, and formats numbers for display.

#include <QString>

#include "engine/diagnostics/value_range.h"

namespace mantissa {

/// Sets the process's locale so that numbers have a decimal point and no group separators. Qt would otherwise adopt the
/// user's locale, and beside English messages "2,700" and "5.058" could each be read in two ways.
void writeNumbersInEnglish();

/// Parses a number as parseNumber() does, but also accepts a decimal comma. Throws InputError.
double readNumber(const QString& typed);

/// Formats a number exactly. A power of two that has many digits is written as a power, such as "2^-14".
QString describeNumber(double value);
/// Formats a range to three significant digits, or says how many of its values are not finite.
QString describeRange(const ValueRange& range);
/// Writes an integer in Unicode's superscript digits.
QString superscript(int64_t number);

}  // namespace mantissa
