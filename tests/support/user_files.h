#pragma once

// Small data sets, as files that a user would have.

#include "tests/support/models.h"

namespace mantissa::testing {

/// Returns a CSV table of "mass,size,label", whose rows cycle through the classes. A class's mass is about 100 times
/// the position of its first letter in the alphabet.
std::string animalTable(int rows, uint64_t seed, const std::vector<std::string>& classes);

/// Returns a CSV table of "area,price", with prices past float16's range.
std::string priceTable();

/// Writes a sub-folder of `each` noisy 8 x 8 images for each colour. Any name but "red" and "green" gives blue.
void writeImages(const Path& folder, int each, const std::vector<std::string>& colours);

/// Returns the cells of each line of a table that has no quotes.
std::vector<QStringList> readTableCells(const Path& table, char separator = ',');

}  // namespace mantissa::testing
