#pragma once

#include <QFont>
#include <utility>
#include <vector>

namespace mantissa {

/// Returns a spacing for an axis's ticks that is near `wanted`: 1, 2 or 5 times a power of ten, and at least 1.
double wholeTickStep(double wanted);

/// Returns about `count` round numbers within the range, and at least two.
std::vector<double> roundTicksWithin(double lowest, double highest, int count);

/// Returns the range of the finite values, with a margin at each end. It is never empty.
std::pair<double, double> paddedRangeOf(std::vector<double> values);

/// Returns the font for axes and legends.
QFont smallFont();

}  // namespace mantissa
