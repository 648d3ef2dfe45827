#pragma once

#include <optional>
#include <string_view>

namespace mantissa {

/// A cell's value if the decimal mark is a point, and its value if that is a comma.
struct CellNumber {
    std::optional<double> withPoint;
    std::optional<double> withComma;

    bool isNumber() const { return withPoint || withComma; }
};

/// Parses a cell as a number. It accepts thousands separators, a currency sign, a percentage, and brackets for a
/// negative amount.
CellNumber parseCellNumber(std::string_view cell);

/// Whether the cell is empty or spells a missing value, such as "NA". In a numeric column more spellings count, such as
/// "None" and "-", which elsewhere could be categories.
bool isMissing(std::string_view cell, bool amongNumbers);

}  // namespace mantissa
