#include "engine/runs/exports/csv_cell.h"

#include "engine/numerics/number_representation.h"

namespace mantissa {

std::string csvCell(const Value& value) {
    if (value.isNull()) return "";
    if (value.is<bool>()) return value.as<bool>() ? "1" : "0";
    if (value.is<int64_t>()) return std::to_string(value.as<int64_t>());
    if (value.is<double>()) return exactDigits(value.number());
    std::string text = value.as<std::string>();
    if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
    if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
    std::string quoted = "\"";
    for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
    return quoted + '"';
}

}  // namespace mantissa
