#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/ops/array.h"

namespace mantissa {

/// What some values are like. All but `notFinite` is about the finite ones.
struct ValueRange {
    double lowest = std::numeric_limits<double>::infinity();
    double highest = -std::numeric_limits<double>::infinity();
    double mean = 0;
    double deviation = 0;
    bool whole = true;
    int64_t notFinite = 0;
    /// The largest magnitude in any feature of whole numbers, where the others are not.
    double wholeFeaturesReach = 0;

    bool empty() const { return lowest > highest; }
    double magnitude() const { return empty() ? 0 : std::max(-lowest, highest); }

    bool operator==(const ValueRange&) const = default;
};

/// Of every `stride`th value from `first`.
ValueRange rangeOf(const Array& array, int64_t first = 0, int64_t stride = 1);

/// The same, looking at each column too if there are just rows and columns.
ValueRange rangeOfFeatures(const Array& rows);

/// "14,999 to 500,001"
std::string describe(const ValueRange& range);

/// Of a model's training rows.
struct DataRanges {
    std::map<std::string, ValueRange> inputs;   // By input name.
    std::map<std::string, ValueRange> targets;  // By output name.
    /// Whether the inputs are a table's, which could be standardised and are not.
    bool canStandardize = false;
};

}  // namespace mantissa
