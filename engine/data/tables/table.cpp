#include "engine/data/tables/table.h"

#include <QStringList>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/data/tables/cell_values.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

QString simplified(std::string_view cell) {
    return QString::fromUtf8(cell.data(), cell.size()).simplified().normalized(QString::NormalizationForm_C);
}

}  // namespace

Table::Table(const Path& path, size_t columnsNeeded, EmptyRows emptyRows) : records_(CsvRecords::read(path)) {
    if (records_.size() == 0) refuse("the table is empty.");
    findColumns();
    if (columns_.size() < std::clamp<size_t>(columnsNeeded, 1, 2))
        refuse(
            "it has only one column. Separate columns with commas, semicolons or tabs. For plain text, set the task to "
            "next-character.");
    findHeader();
    nameColumns();
    gatherRows();
    if (rows_.empty()) refuse("the table has a header, on line {}, but no rows.", records_.line(header_));
    if (emptyRows == EmptyRows::Kept) addEmptyRows();
}

std::vector<int64_t> Table::rowIndices() const {
    std::vector<int64_t> indices(rows());
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
}

size_t Table::countFilledCells(size_t record) const {
    size_t filled = 0;
    for (size_t column = 0; column < records_.width(record); ++column)
        filled += records_.cell(record, column).empty() ? 0 : 1;
    return filled;
}

void Table::findColumns() {
    const size_t width = records_.mostCommonWidth().first;
    std::vector<bool> used(width);
    for (size_t record = 0; record < records_.size(); ++record) {
        // A title may stand in a margin that the table leaves empty.
        if (records_.width(record) != width || (width > 1 && countFilledCells(record) < 2)) continue;
        for (size_t column = 0; column < width; ++column)
            used[column] = used[column] || !records_.cell(record, column).empty();
    }
    for (size_t column = 0; column < width; ++column) {
        if (used[column]) columns_.push_back(column);
    }
}

void Table::findHeader() {
    const auto spansTable = [&](size_t record) {
        // An index column has no name, even where only one other stands beside it.
        const bool besideIndex =
            records_.cell(record, columns_.front()).empty() && countFilledCells(record) + 1 == columns_.size();
        return records_.width(record) > columns_.back() &&
               (2 * countFilledCells(record) > columns_.size() || besideIndex);
    };
    while (header_ < records_.size() && !spansTable(header_)) ++header_;
    if (header_ == records_.size()) refuse("no line names most of its {} columns. Give it a header.", columns_.size());
    const auto isSetApart = [&](size_t record) {
        return records_.cell(record, 0).starts_with('#') || records_.line(record + 1) > records_.line(record) + 1;
    };
    // Notes above the header, such as "Date:;2024-01-05", may fill most of a narrow table's columns.
    while (header_ + 2 < records_.size() &&
           (countFilledCells(header_ + 1) > countFilledCells(header_) || isSetApart(header_)) &&
           looksLikeHeader(header_ + 1))
        ++header_;

    hasHeader_ = looksLikeHeader(header_);
    const auto hasNumber = [&](size_t column) { return parseCellNumber(records_.cell(header_, column)).isNumber(); };
    hasHeader_ = hasHeader_ || std::ranges::none_of(columns_, hasNumber);
    if (hasHeader_) return;
    if (header_ > 0 && countFilledCells(header_ - 1) > 1) {
        refuse(
            "the header on line {} names {}, but the rows have {}. Name each, and quote any number that has a comma in "
            "it.",
            records_.line(header_ - 1), counted(countFilledCells(header_ - 1), "column"), columns_.size());
    }
    // What seemed a title may be a first row with most of its cells missing.
    while (header_ > 0 && records_.width(header_ - 1) > columns_.back() &&
           parseCellNumber(records_.cell(header_ - 1, columns_.front())).isNumber())
        --header_;
    notices_.push_back(
        fmt::format("Line {} holds data and not names, so the columns are numbered.", records_.line(header_)));
}

/// Whether the record looks like a header: it has words above the next record's numbers, or consecutive integers, such
/// as years or pandas's default column names.
bool Table::looksLikeHeader(size_t record) const {
    if (record + 1 == records_.size()) return false;
    size_t words = 0;
    std::vector<double> numbers;
    for (const size_t column : columns_) {
        const std::string_view cell = records_.cell(record, column);
        if (const CellNumber number = parseCellNumber(cell); number.isNumber()) {
            numbers.push_back(number.withPoint.value_or(0));
        } else if (!isMissing(cell, true) && parseCellNumber(records_.cell(record + 1, column)).isNumber()) {
            ++words;
        }
    }
    const bool countsUp =
        numbers.size() > 2 && (numbers[0] == 0 || numbers[0] > 1000) &&
        std::ranges::adjacent_find(numbers, [](double a, double b) { return b != a + 1; }) == numbers.end();
    return countsUp || words > numbers.size();
}

void Table::nameColumns() {
    std::set<std::string> taken;
    for (size_t i = 0; i < columns_.size(); ++i) {
        std::string name = isNamed(i) ? simplified(records_.cell(header_, columns_[i])).toStdString()
                                      : fmt::format("column {}", i + 1);
        while (!taken.insert(name).second) name += fmt::format(" ({})", i + 1);
        names_.push_back(name);
    }
}

/// Whether the record is an unlabelled total: each of its filled cells is the sum of the cells above.
bool Table::sumsRowsAbove(size_t record) const {
    constexpr size_t kMinRowsAbove = 3;
    if (countFilledCells(record) == columns_.size() || record <= header_ + kMinRowsAbove) return false;
    const auto addsUp = [&](size_t column, std::optional<double> CellNumber::* reading) {
        const double total = (parseCellNumber(records_.cell(record, column)).*reading).value_or(0);
        double sum = 0;
        for (size_t above = record - 1; total != 0 && above >= header_ + (hasHeader_ ? 1 : 0) && above < record;
             --above)
            sum += (parseCellNumber(records_.cell(above, column)).*reading).value_or(0);
        return total != 0 && std::abs(sum - total) <= 1e-6 * std::abs(total);
    };
    return std::ranges::all_of(columns_, [&](size_t column) {
        return records_.cell(record, column).empty() || addsUp(column, &CellNumber::withPoint) ||
               addsUp(column, &CellNumber::withComma);
    });
}

bool Table::isFootnote(size_t record) const {
    const auto isNewTo = [&](size_t column) {
        for (size_t above = header_; above < record; ++above) {
            if (records_.cell(above, column) == records_.cell(record, column)) return false;
        }
        return true;
    };
    const auto saysTotal = [&](size_t column) {
        const QString label = simplified(records_.cell(record, column)).toLower().remove(':');
        return QStringList{"total", "totals", "grand total", "sum"}.contains(label) && isNewTo(column);
    };
    if (std::ranges::any_of(columns_, saysTotal)) return true;
    const std::string_view first = records_.cell(record, columns_.front());
    if (columns_.size() == 1 || countFilledCells(record) != 1 || parseCellNumber(first).isNumber())
        return sumsRowsAbove(record);
    // One word in a column of words, or a category that it has already, is a row with its other cells missing.
    return records_.width(record) <= columns_.back() ||
           (first.find(' ') != std::string_view::npos && isNewTo(columns_.front())) ||
           parseCellNumber(records_.cell(header_ + 1, columns_.front())).isNumber();
}

void Table::gatherRows() {
    size_t end = records_.size();
    while (end > header_ + 1 && isFootnote(end - 1)) --end;
    if (end < records_.size())
        notices_.push_back(
            fmt::format("From line {} on, it holds a total or a note, which is left out.", records_.line(end)));

    int64_t repeats = 0;
    for (size_t record = header_ + (hasHeader_ ? 1 : 0); record < end; ++record) {
        const auto repeatsHeader = [&](size_t column) {
            return records_.cell(record, column) == records_.cell(header_, column);
        };
        if (hasHeader_ && std::ranges::all_of(columns_, repeatsHeader)) {
            ++repeats;
            continue;
        }
        const auto isFilled = [&](size_t column) { return !records_.cell(record, column).empty(); };
        if (records_.width(record) <= columns_.back() ||
            std::ranges::count_if(columns_, isFilled) < static_cast<int64_t>(countFilledCells(record))) {
            refuse("line {} has {}, but line {} has {}. Look there for a missing or a stray separator.",
                   records_.line(record), counted(records_.width(record), "cell"), records_.line(header_),
                   records_.width(header_));
        }
        rows_.push_back({static_cast<uint32_t>(record), static_cast<uint32_t>(records_.line(record))});
    }
    if (repeats > 0)
        notices_.push_back(fmt::format("Left out for repeating the header of line {}: {}.", records_.line(header_),
                                       counted(repeats, "row")));
}

void Table::addEmptyRows() {
    const int64_t headerLine = records_.line(header_), lastLine = rows_.back().line;
    const std::vector<uint32_t>& withSeparators = records_.emptyLines();
    const auto filled = std::ssize(rows_);
    for (const uint32_t line : withSeparators) {
        if (line > headerLine && line < lastLine) rows_.push_back({kNoRecord, line});
    }
    // In a table of one column, a blank line is a row with a missing cell.
    for (const uint32_t line : records_.blankLines()) {
        if (names_.size() == 1 && line > headerLine && line < lastLine) rows_.push_back({kNoRecord, line});
    }
    if (std::ssize(rows_) > filled) std::ranges::sort(rows_, {}, &Row::line);
    if (const auto after = std::ranges::upper_bound(withSeparators, lastLine); after != withSeparators.end())
        notices_.push_back(fmt::format("Left out for being empty, from line {} on: {}.", *after,
                                       counted(withSeparators.end() - after, "row")));
}

}  // namespace mantissa
