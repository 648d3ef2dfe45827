#pragma once

#include <string>
#include <vector>

namespace mantissa::cli {

using Row = std::vector<std::string>;

/// Prints the rows in aligned columns on standard output. The first row holds the headings.
void printTable(const std::vector<Row>& rows);

}  // namespace mantissa::cli
