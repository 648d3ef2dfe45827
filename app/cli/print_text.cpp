#include "app/cli/print_text.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <sstream>

namespace mantissa::cli {
namespace {

size_t countCodePoints(const std::string& utf8) {
    return std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

/// Returns 0 if standard output is not a terminal.
size_t terminalColumns() {
    winsize size{};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

/// Prints text whose first line starts where the cursor is, at column `indent`.
void printWrapped(const std::string& text, size_t indent) {
    constexpr size_t kNarrowestColumn = 30;
    const size_t columns = terminalColumns();
    if (columns < indent + kNarrowestColumn) {
        std::cout << text << '\n';
        return;
    }
    std::istringstream words(text);
    size_t end = indent;
    for (std::string word; words >> word; end += countCodePoints(word)) {
        if (end > indent && end + 1 + countCodePoints(word) > columns) {
            std::cout << '\n' << std::string(indent, ' ');
            end = indent;
        } else if (end > indent) {
            std::cout << ' ';
            ++end;
        }
        std::cout << word;
    }
    std::cout << '\n';
}

}  // namespace

void printTable(const std::vector<Row>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], countCodePoints(row[i]));
    }
    for (const Row& row : rows) {
        size_t indent = 0;
        for (size_t i = 0; i + 1 < row.size(); ++i) {
            std::cout << row[i] << std::string(widths[i] - countCodePoints(row[i]) + 2, ' ');
            indent += widths[i] + 2;
        }
        printWrapped(row.back(), indent);
    }
}

void printParagraph(const std::string& text, size_t indent) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        std::cout << std::string(indent, ' ');
        printWrapped(line, indent);
    }
}

}  // namespace mantissa::cli
