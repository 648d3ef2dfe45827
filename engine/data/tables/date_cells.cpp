#include "engine/data/tables/date_cells.h"

#include <QDate>
#include <QLocale>
#include <QRegularExpression>
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace mantissa {
namespace {

constexpr double kSecondsInADay = 86'400;

/// A date's numbers as they are written, before it is known which is which.
struct DateParts {
    struct Part {
        int value = 0;
        int digits = 0;  // 0 for a month's name, or a quarter.
    };

    std::array<Part, 3> parts{};
    size_t count = 0;  // 0 for a cell that is no date.
    double seconds = 0;
};

/// Removes any time of day from the end of the string, and returns it in seconds, in UTC if it has an offset.
double takeTimeOfDay(QString& text) {
    static const QRegularExpression kClock(
        R"((?i)[ T_]+(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:[a-z]*([+-])(\d\d):?(\d\d)?|[a-z]{1,4})?$)");
    const QRegularExpressionMatch clock = kClock.match(text);
    if (!clock.hasMatch()) return 0;
    const auto number = [&](int group) { return clock.captured(group).toDouble(); };
    const QString half = clock.captured(4).toLower();
    const double hour = half.isEmpty() ? number(1) : std::fmod(number(1), 12) + (half == "pm" ? 12 : 0);
    const double zone = (clock.captured(5) == "-" ? -1 : 1) * (60 * number(6) + number(7));
    const double seconds = 60 * (60 * hour + number(2) - zone) + number(3);
    text.truncate(clock.capturedStart());
    return seconds;
}

/// Replaces an ISO week, such as "2018-W44", with a date in that week. Any other string is returned as it is.
QString withWeekAsDay(const QString& text) {
    static const QRegularExpression kWeek(R"((?i)^(\d{4})[- ]?w(\d\d?)$)");
    const QRegularExpressionMatch week = kWeek.match(text);
    if (!week.hasMatch()) return text;
    return QDate(week.captured(1).toInt(), 1, 4).addDays(7 * (week.captured(2).toInt() - 1)).toString(Qt::ISODate);
}

DateParts splitDate(std::string_view cell) {
    constexpr size_t kMaxLength = 60;
    static const QRegularExpression kWeekday(R"((?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )"),
        kCompact(R"(^((?:1[89]|2[01])\d\d)(\d\d)(\d\d)$)"), kPlainNumber(R"(^[-+]?\d*[.,]?\d*$)"),
        kPart(R"((?i)\G[-/., ]*(?:(\d{1,4})(?!\d)(?:st|nd|rd|th)?|q([1-4])(?!\d)|m(\d\d?)|([a-z]+)))");
    if (cell.size() > kMaxLength) return {};
    QString text = QString::fromUtf8(QByteArrayView(cell)).remove(kWeekday);
    text = withWeekAsDay(text);
    DateParts date{.seconds = takeTimeOfDay(text)};
    if (kPlainNumber.match(text.replace(kCompact, R"(\1-\2-\3)")).hasMatch()) return {};
    for (qsizetype next = 0; next < text.size();) {
        const QRegularExpressionMatch part = kPart.match(text, next);
        if (!part.hasMatch() || date.count == date.parts.size()) return {};
        const int group = part.lastCapturedIndex(), number = part.captured(group).toInt();
        const int month = group == 2 ? 3 * number : group == 3 ? number : monthNumber(part.captured(4).toStdString());
        if (group > 1 && month == 0) return {};
        date.parts.at(date.count++) =
            group == 1 ? DateParts::Part{number, static_cast<int>(part.capturedLength(1))} : DateParts::Part{month, 0};
        next = part.capturedEnd();
    }
    return date.count < 2 ? DateParts{} : date;
}

/// Returns the earliest two-digit year, taken to be the one after the longest gap, so that 98, 99, 00 are in order.
int firstShortYear(const std::vector<DateParts>& dates, size_t position) {
    std::set<int> years;
    for (const DateParts& date : dates) {
        if (date.parts.at(position).digits == 2) years.insert(date.parts.at(position).value);
    }
    int first = 0, longestGap = 0;
    for (int before = years.empty() ? 0 : *years.rbegin() - 100; const int year : years) {
        if (year - before > longestGap) std::tie(first, longestGap) = std::pair(year, year - before);
        before = year;
    }
    return first;
}

/// Returns the date in seconds, or NaN if it is invalid under `order`, which is a string such as "dmy".
double toSeconds(const DateParts& date, std::string_view order, int firstYear) {
    if (date.count != order.size()) return NAN;
    const DateParts::Part year = date.parts.at(order.find('y')), month = date.parts.at(order.find('m'));
    const DateParts::Part day = date.count == 3 ? date.parts.at(order.find('d')) : DateParts::Part{1, 1};
    // Two short numbers, such as 10-12, are more often a range or a code.
    const bool mayBeShort = date.count == 3 || month.digits == 0;
    if ((year.digits != 4 && (year.digits != 2 || !mayBeShort)) || day.digits == 0) return NAN;
    const int fullYear = year.digits == 4 ? year.value : year.value + (year.value < firstYear ? 2000 : 1900);
    // The 29th of February is not checked against a year that was guessed.
    if (!QDate::isValid(2000, month.value, day.value)) return NAN;
    const QDate start(fullYear, month.value, 1);
    return start.isValid() ? static_cast<double>(start.toJulianDay() + day.value) * kSecondsInADay + date.seconds : NAN;
}

}  // namespace

int monthNumber(const std::string& word) {
    for (int month = 1; month <= 12 && word.size() >= 3; ++month) {
        if (QLocale::c().monthName(month).startsWith(QString::fromStdString(word), Qt::CaseInsensitive)) return month;
    }
    return 0;
}

RowTimes parseTimeOfDayColumn(const Table& table, size_t column) {
    RowTimes times;
    for (size_t row = 0; row < table.rows(); ++row) {
        QString text = ' ' + QString::fromUtf8(QByteArrayView(table.cell(row, column)));
        const double seconds = takeTimeOfDay(text);
        if (!text.isEmpty()) return {};
        times.push_back(times.empty() ? seconds
                                      : times.back() + std::remainder(seconds - times.back(), kSecondsInADay));
    }
    return times;
}

std::vector<RowTimes> parseDateColumn(const Table& table, size_t column) {
    // Allow for a row of units, and for a few empty cells.
    const size_t maxUnparsed = std::min(2 + table.rows() / 100, (table.rows() - 1) / 2);
    std::vector<DateParts> dates;
    for (size_t row = 0, unparsed = 0; row < table.rows(); ++row) {
        unparsed += dates.emplace_back(splitDate(table.cell(row, column))).count == 0 ? 1 : 0;
        if (unparsed > maxUnparsed) return {};
    }
    std::vector<RowTimes> readings;
    for (const std::string_view order : {"ymd", "mdy", "dmy", "ym", "my"}) {
        const int firstYear = firstShortYear(dates, order.find('y'));
        RowTimes times(dates.size());
        std::ranges::transform(dates, times.begin(), [&](const DateParts& date) {
            return toSeconds(date, order, firstYear == 0 ? 100 : firstYear);
        });
        if (std::cmp_less_equal(std::ranges::count_if(times, [](double time) { return std::isnan(time); }),
                                maxUnparsed))
            readings.push_back(std::move(times));
    }
    return readings;
}

}  // namespace mantissa
