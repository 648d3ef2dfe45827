#pragma once

#include <QFont>

namespace mantissa {

/// Returns a spacing for an axis's ticks that is near `wanted`: 1, 2 or 5 times a power of ten, and at least 1.
double wholeTickStep(double wanted);

/// Returns the font for axes and legends.
QFont smallFont();

}  // namespace mantissa
