#pragma once

#include "engine/data/tables/table.h"

namespace mantissa {

/// For each row, a number that rises with time. NaN where the cell is no date.
using RowTimes = std::vector<double>;

/// From 1. It is 0 for a word that is not the English name of a month, nor the start of one.
int monthCalled(const std::string& word);

/// One for each order of year, month and day under which nearly all of the column's cells are dates. It reads
/// 2024-03-01, 3/1/24, 1 March 2024, 20240301, 2024-03, Mar-24, 2024 Q1 and 2024-W09, each with a weekday and a time or
/// not.
std::vector<RowTimes> datesIn(const Table& table, size_t column);

/// Of a column that holds only times of day, each taken to lie within half a day of the one above. Else empty.
RowTimes clockTimesIn(const Table& table, size_t column);

}  // namespace mantissa
