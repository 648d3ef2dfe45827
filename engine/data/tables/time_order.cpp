#include "engine/data/tables/time_order.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/data/tables/column_guesses.h"
#include "engine/data/tables/date_cells.h"
#include "engine/model/config_schema.h"

namespace mantissa {
namespace {

/// A column that tells the time of each row.
struct TimeColumn {
    std::string name;
    /// The rows' times. There are several readings if days and months could be either way round.
    std::vector<RowTimes> readings;
    /// False for numbers that could also be measurements. They count as times only if they are already sorted, either
    /// way.
    bool isCertain = true;
};

/// How often time steps forwards and backwards from one row to the next.
struct TimeSteps {
    int64_t forwards = 0, backwards = 0;

    explicit TimeSteps(const RowTimes& times) {
        for (double last = NAN; const double time : times) {
            forwards += time > last ? 1 : 0;
            backwards += time < last ? 1 : 0;
            if (!std::isnan(time)) last = time;
        }
    }
};

bool liesBetween(const Column& column, double lowest, double highest) {
    return !column.isText && column.missing < std::ssize(column.values) &&
           std::ranges::none_of(column.values, [&](double value) { return value < lowest || value > highest; });
}

bool nameHasWord(const Column& column, std::initializer_list<std::string_view> names) {
    const std::vector<std::string> words = splitNameIntoWords(column.name);
    return std::ranges::find_first_of(words, names) != words.end();
}

/// Whether the name is that of a step counter, such as "time" or "time_s", but not "time_to_failure", which counts
/// down.
bool countsSteps(const Column& column) {
    static const std::set<std::string> kCounts{"t",     "time",  "step", "timestep", "period",
                                               "epoch", "month", "week", "day",      "hour"},
        kUnits{"s", "ms", "sec", "seconds", "step", "index", "number"};
    const std::vector<std::string> words = splitNameIntoWords(column.name);
    return !words.empty() && kCounts.contains(words.front()) &&
           (words.size() == 1 || (words.size() == 2 && kUnits.contains(words.back())));
}

/// Combines a column of years with any columns of months, days and so on into one time column.
TimeColumn combineCalendarColumns(const Column& years, const std::vector<Column>& columns) {
    constexpr double kAboveAnyPart = 400;
    RowTimes times = years.values;
    for (const char* const name : {"quarter", "month", "week", "day", "hour", "minute"}) {
        const auto part = std::ranges::find_if(columns, [&](const Column& each) { return sameName(each.name, name); });
        if (part == columns.end() || (!part->isText && !liesBetween(*part, 0, kAboveAnyPart - 1))) continue;
        std::vector<int> months(part->categories.size());
        std::ranges::transform(part->categories, months.begin(), monthNumber);
        if (std::ranges::count(months, 0) > 0 || part->values.size() != times.size()) continue;
        for (size_t row = 0; row < times.size(); ++row) {
            const double value = part->values[row];
            times[row] = kAboveAnyPart * times[row] +
                         (part->isText && !std::isnan(value) ? months[static_cast<size_t>(value)] : value);
        }
    }
    return {years.name, {std::move(times)}, sameName(years.name, "year")};
}

/// Returns the columns that may give the rows' times, with the most certain first.
std::vector<TimeColumn> findTimeColumns(const Table& table, const std::vector<Column>& columns,
                                        const std::string& target) {
    constexpr double kFirstYear = 1500, kLastYear = 2200, kFirstUnixTime = 1e8;
    std::vector<TimeColumn> dates, numbers;
    for (size_t i = 0; i < columns.size(); ++i) {
        const Column& column = columns[i];
        if (sameName(column.name, target)) continue;
        const bool isCalledDate = nameHasWord(column, {"date", "datetime", "timestamp", "unix", "ds", "ts"});
        if (std::vector<RowTimes> readings = parseDateColumn(table, i); !readings.empty()) {
            dates.push_back({column.name, std::move(readings)});
        } else if (RowTimes clock = parseTimeOfDayColumn(table, i); !clock.empty()) {
            numbers.push_back({column.name, {std::move(clock)}, false});
        } else if (liesBetween(column, kFirstYear, kLastYear) &&
                   (i == 0 || isCalledDate || nameHasWord(column, {"year", "yr"}))) {
            numbers.push_back(combineCalendarColumns(column, columns));
        } else if (liesBetween(column, kFirstUnixTime, INFINITY) &&
                   (i == 0 || isCalledDate || nameHasWord(column, {"time"}))) {
            numbers.push_back({column.name, {column.values}, isCalledDate});
        } else if (!column.isText && (isCalledDate || countsSteps(column))) {
            numbers.push_back({column.name, {column.values}, false});
        }
    }
    std::ranges::stable_partition(numbers, &TimeColumn::isCertain);
    std::ranges::move(numbers, std::back_inserter(dates));
    return dates;
}

/// Returns the rows sorted by time. The result is empty unless every row has a distinct time, and all readings give the
/// same order.
std::vector<int64_t> sortedByTime(const std::vector<int64_t>& rows, const std::vector<RowTimes>& readings) {
    std::vector<int64_t> agreed;
    for (const RowTimes& times : readings) {
        if (std::ranges::any_of(times, [](double time) { return std::isnan(time); })) return {};
        const auto timeOf = [&](int64_t row) { return times[row]; };
        std::vector<int64_t> sorted = rows;
        std::ranges::sort(sorted, {}, timeOf);
        if (std::ranges::adjacent_find(sorted, {}, timeOf) != sorted.end() || (!agreed.empty() && agreed != sorted))
            return {};
        agreed = std::move(sorted);
    }
    return agreed;
}

}  // namespace

std::vector<int64_t> rowsInTimeOrder(const Table& table, const std::vector<Column>& columns, const std::string& target,
                                     std::vector<std::string>& notices) {
    std::vector<int64_t> rows = table.rowIndices();
    for (const TimeColumn& column : findTimeColumns(table, columns, target)) {
        // A reading under which the rows are in order is the right one.
        bool isInOrder = false, isNewestFirst = false, isMostlyNewestFirst = false;
        for (const RowTimes& times : column.readings) {
            const TimeSteps steps(times);
            isInOrder |= steps.forwards > 0 && steps.backwards == 0;
            isNewestFirst |= steps.backwards > 0 && steps.forwards == 0;
            isMostlyNewestFirst |= steps.backwards > 9 * steps.forwards;
        }
        if (isInOrder) return rows;
        if (!isNewestFirst && (!column.isCertain || TimeSteps(column.readings.front()).backwards == 0)) continue;
        const std::string subject = fmt::format("The dates under '{}' ", column.name);
        if (std::vector<int64_t> sorted = isNewestFirst ? std::vector<int64_t>{} : sortedByTime(rows, column.readings);
            !sorted.empty()) {
            notices.push_back(subject + "are out of order, so the rows are sorted by them.");
            return sorted;
        }
        if (isMostlyNewestFirst) {
            std::ranges::reverse(rows);
            notices.push_back(subject + "run backwards, so the rows are taken from the last.");
        }
        if (!isNewestFirst)
            notices.push_back(subject +
                              "are out of order, and cannot be sorted, as some repeat, are missing or could be read "
                              "two ways. Sort the rows first.");
        return rows;
    }
    const auto unread = std::ranges::find_if(columns, [](const Column& column) {
        return column.isText && nameHasWord(column, {"date", "datetime", "timestamp", "time"});
    });
    if (unread != columns.end())
        notices.push_back(
            fmt::format("The order of the dates under '{}' cannot be told, so the oldest row is taken to be the first.",
                        unread->name));
    return rows;
}

}  // namespace mantissa
