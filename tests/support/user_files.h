#pragma once

// Small data sets, as files that a user would have.

#include "tests/support/models.h"

namespace mantissa::testing {

/// "mass,size,label", whose classes take turns. A class's mass is about 100 times its first letter's place in the
/// alphabet.
std::string animalTable(int rows, uint64_t seed, const std::vector<std::string>& classes);

/// "area,price", with prices past float16's range.
std::string priceTable();

/// A sub-folder of noisy 8 x 8 pictures for each of these colours, of blue, green and red.
void writePictures(const Path& folder, int each, const std::vector<std::string>& colours);

/// The cells of each line of a table that has no quotes.
std::vector<QStringList> cellsOf(const Path& table, char separator = ',');

}  // namespace mantissa::testing
