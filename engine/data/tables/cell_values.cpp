#include "engine/data/tables/cell_values.h"

#include <QByteArray>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

namespace mantissa {
namespace {

constexpr size_t kMaxNumberLength = 400;

std::optional<double> parsePlainNumber(std::string_view digits) {
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc() && end == digits.data() + digits.size() && !std::isnan(value) ? std::optional(value)
                                                                                              : std::nullopt;
}

/// Parses an unsigned number with this decimal mark. Any thousands separators must come every three digits.
std::optional<double> parseWithDecimalMark(std::string digits, char mark) {
    const std::string separators{' ', '\'', mark == '.' ? ',' : '.'};
    const size_t wholeEnd = std::min(digits.find_first_not_of(separators + "0123456789"), digits.size());
    const size_t first = digits.find_first_of(separators);
    if (first != std::string::npos) {
        if (first == 0 || first > 3 || first >= wholeEnd || digits[0] == '0' || (wholeEnd - first) % 4 != 0)
            return std::nullopt;
        const char separator = digits[first];
        for (size_t i = first; i < digits.size(); ++i) {
            const bool due = i < wholeEnd && (i - first) % 4 == 0;
            if (due ? digits[i] != separator : separators.find(digits[i]) != std::string::npos) return std::nullopt;
        }
        std::erase(digits, separator);
    }
    std::ranges::replace(digits, mark, '.');
    return digits.starts_with('-') ? std::nullopt : parsePlainNumber(digits);
}

bool removeAtEitherEnd(QByteArray& cell, QByteArrayView part) {
    const qsizetype before = cell.size();
    if (cell.startsWith(part)) {
        cell.remove(0, part.size());
    } else if (cell.endsWith(part)) {
        cell.chop(part.size());
    }
    const bool removed = cell.size() < before;
    cell = std::move(cell).trimmed();
    return removed;
}

/// Parses a number that has a currency sign, a percent sign, brackets or separators.
CellNumber parseFormattedNumber(QByteArray cell) {
    cell.replace("\u00A0", " ")
        .replace("\u202F", " ")
        .replace("\u2009", " ")
        .replace("\u2019", "'")
        .replace("\u2212", "-");
    double sign = 1;
    if (cell.startsWith('(') && cell.endsWith(')')) {
        cell = cell.mid(1, cell.size() - 2);
        sign = -1;
    }
    const auto takeSign = [&] {
        if (cell.startsWith('-') && sign > 0) {
            sign = -1;
        } else if (!cell.startsWith('+')) {
            return;
        }
        cell.remove(0, 1);
    };
    takeSign();
    if (sign > 0 && cell.endsWith('-')) {  // As bookkeeping programs write it.
        cell.chop(1);
        sign = -1;
    }
    for (const char* const currency : {"$", "€", "£", "¥"}) {
        if (removeAtEitherEnd(cell, currency)) takeSign();
    }
    // A percentage becomes an exponent, since dividing by 100 would round a second time.
    if (removeAtEitherEnd(cell, "%")) cell += "e-2";
    const auto read = [&](char mark) {
        const std::optional<double> value = parseWithDecimalMark(cell.toStdString(), mark);
        return value ? std::optional(sign * *value) : std::nullopt;
    };
    return {read('.'), read(',')};
}

bool equalsInAnyCase(std::string_view cell, std::string_view word) {
    return cell.size() == word.size() && QByteArrayView(cell).compare(QByteArrayView(word), Qt::CaseInsensitive) == 0;
}

}  // namespace

CellNumber parseCellNumber(std::string_view cell) {
    if (cell.empty() || cell.size() > kMaxNumberLength) return {};
    if (const std::optional<double> plain = parsePlainNumber(cell)) {
        const size_t point = cell.find('.');
        if (point == std::string_view::npos) return {plain, plain};
        if (cell.size() - point != 4) return {plain, std::nullopt};
    }
    // This is the fast path for a table with decimal commas.
    if (const size_t comma = cell.find(','); comma != std::string_view::npos && cell.size() - comma != 4) {
        std::string pointed(cell);
        pointed[comma] = '.';
        if (const std::optional<double> plain = parsePlainNumber(pointed)) return {std::nullopt, plain};
    }
    if (cell.find_first_of("0123456789") == std::string_view::npos) return {};
    return parseFormattedNumber(QByteArray(cell.data(), cell.size()));
}

bool isMissing(std::string_view cell, bool amongNumbers) {
    const auto isAnyOf = [&](std::initializer_list<std::string_view> words) {
        return std::ranges::any_of(words, [&](std::string_view word) { return equalsInAnyCase(cell, word); });
    };
    return cell.empty() || cell == "NA" || isAnyOf({"N/A", "#N/A", "<NA>", "NaN", "null", "?"}) ||
           (amongNumbers && isAnyOf({"na", "n.a.", "None", "-", "--", ".", "–", "—"}));
}

}  // namespace mantissa
