#pragma once

#include "engine/data/array_loader.h"

namespace mantissa {

/// Generates the arrays "x" and "y" of a built-in numeric data set. They are the same every time, and not sorted by
/// target. See generateDates() for the text one.
Arrays generateDataset(Generator generator);

}  // namespace mantissa
