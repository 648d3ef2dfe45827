#pragma once

#include "engine/data/tables/column_parsing.h"

namespace mantissa {

/// Returns every row's index, oldest first as far as the columns other than the target show. They may hold dates, years
/// with months and days beside them, Unix times, or a step count.
std::vector<int64_t> rowsInTimeOrder(const Table& table, const std::vector<Column>& columns, const std::string& target,
                                     std::vector<std::string>& notices);

}  // namespace mantissa
