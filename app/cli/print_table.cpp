#include "app/cli/print_table.h"

#include <algorithm>
#include <iostream>

namespace mantissa::cli {
namespace {

size_t countCodePoints(const std::string& utf8) {
    return std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

}  // namespace

void printTable(const std::vector<Row>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], countCodePoints(row[i]));
    }
    for (const Row& row : rows) {
        for (size_t i = 0; i + 1 < row.size(); ++i)
            std::cout << row[i] << std::string(widths[i] - countCodePoints(row[i]) + 2, ' ');
        std::cout << row.back() << '\n';
    }
}

}  // namespace mantissa::cli
