#pragma once

#include "engine/data/tables/table.h"

namespace mantissa {

/// For each row, a number that increases with time, or NaN if the cell is not a date.
using RowTimes = std::vector<double>;

/// Returns the month, from 1, for an English month name or its first three or more letters. It is 0 for any other word.
int monthNumber(const std::string& word);

/// Parses a column of dates, and returns one reading for each order of year, month and day under which nearly all cells
/// are valid. It accepts 2024-03-01, 3/1/24, 1 March 2024, 20240301, 2024-03, Mar-24, 2024 Q1 and 2024-W09, each with
/// an optional weekday and time.
std::vector<RowTimes> parseDateColumn(const Table& table, size_t column);

/// Parses a column that holds only times of day, each taken to lie within 12 hours of the one above. The result is
/// empty for any other column.
RowTimes parseTimeOfDayColumn(const Table& table, size_t column);

}  // namespace mantissa
