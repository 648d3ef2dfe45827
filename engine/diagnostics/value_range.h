#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/ops/array.h"

namespace mantissa {

/// Summary statistics of an array. All but `notFinite` describe only the finite values.
struct ValueRange {
    double lowest = std::numeric_limits<double>::infinity();
    double highest = -std::numeric_limits<double>::infinity();
    double mean = 0;
    /// The standard deviation.
    double deviation = 0;
    /// Whether every value is an integer.
    bool allIntegers = true;
    int64_t notFinite = 0;
    /// Where only some columns hold integers: the largest magnitude and the deviation of each of those.
    std::vector<std::pair<double, double>> integerFeatures{};

    bool empty() const { return lowest > highest; }
    double magnitude() const { return empty() ? 0 : std::max(-lowest, highest); }

    bool operator==(const ValueRange&) const = default;
};

/// Returns the statistics of every `stride`th value, starting at `first`.
ValueRange rangeOf(const Array& array, int64_t first = 0, int64_t stride = 1);

/// Returns rangeOf(array).magnitude(). It remembers that of an array in a file, which the window asks for at each edit.
double magnitudeOf(const Array& array);

/// As rangeOf(), but also finds integerFeatures if the array is [rows, columns].
ValueRange rangeOfFeatures(const Array& rows);

/// Returns text such as "14,999 to 500,001".
std::string describe(const ValueRange& range);

/// The statistics of a model's training data.
struct DataRanges {
    std::map<std::string, ValueRange> inputs;   // By input name.
    std::map<std::string, ValueRange> targets;  // By output name.
    /// Whether the inputs are a table's, which could be standardised and are not.
    bool canStandardize = false;
};

}  // namespace mantissa
