#pragma once

#include "engine/data/tables/columns.h"

namespace mantissa {

/// Every row, with the oldest first as far as the columns other than the target tell: by dates, by years with any
/// months and days beside them, by Unix times, or by a count of steps.
std::vector<int64_t> rowsInTime(const Table& table, const std::vector<Column>& columns, const std::string& target,
                                std::vector<std::string>& notices);

}  // namespace mantissa
