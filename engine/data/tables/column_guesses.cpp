#include "engine/data/tables/column_guesses.h"

#include <QRegularExpression>
#include <algorithm>
#include <cmath>

#include "engine/model/config_schema.h"

namespace mantissa {
namespace {

/// The fewest distinct values that count as ids. Fewer may well be categories, or measurements that happen to be in
/// order.
constexpr size_t kMinDistinctIds = 20;

bool isAmong(const std::string& word, std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
}

bool isWhole(double value) {
    return value == std::floor(value);
}

/// Returns the column's values in row order, without NaN.
std::vector<double> presentValues(const Column& column) {
    std::vector<double> values = column.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    return values;
}

bool isMostlyDistinct(size_t distinct, size_t cells) {
    return 3 * distinct > 2 * cells;
}

bool isCalledANoteOrDate(const std::vector<std::string>& words) {
    return std::ranges::any_of(words, [](const std::string& word) {
        return isAmong(word, {"comment", "comments", "note", "notes", "remark", "remarks", "description", "memo", "url",
                              "date", "datetime", "timestamp"});
    });
}

bool isCalledAnId(const std::vector<std::string>& words) {
    return !words.empty() && (words.front() == "id" || isAmong(words.back(), {"id", "identifier"}));
}

/// Whether the rows of each category are contiguous.
bool isGrouped(const Column& column) {
    std::vector<double> runs = presentValues(column);
    return std::ranges::unique(runs).begin() - runs.begin() == std::ssize(column.categories);
}

bool holdsSentences(const Column& column) {
    constexpr int64_t kMinWords = 5;
    int64_t words = 0;
    for (const std::string& category : column.categories) words += 1 + std::ranges::count(category, ' ');
    return column.isText && words >= kMinWords * std::ssize(column.categories);
}

bool isUnlikelyTarget(const Column& column, DataTask task) {
    if (!column.exclusionReason.empty() || sameName(column.name, "year")) return true;
    if (task == DataTask::Forecast && column.isText) return true;
    const bool isSparse = 2 * column.missing > std::ssize(column.values);
    return isSparse || holdsSentences(column) ||
           (column.isText && isCalledANoteOrDate(splitNameIntoWords(column.name)));
}

}  // namespace

std::vector<std::string> splitNameIntoWords(const std::string& name) {
    static const QRegularExpression kBetweenWords(R"([^\p{L}#]+|(?<=\p{Ll})(?=\p{Lu}))");
    std::vector<std::string> words;
    for (const QString& word : QString::fromStdString(name).split(kBetweenWords, Qt::SkipEmptyParts))
        words.push_back(word.toLower().toStdString());
    return words;
}

std::vector<double> distinctValues(const Column& column) {
    std::vector<double> values = presentValues(column);
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    return values;
}

void markIfIdentifier(Column& column, bool isIndex) {
    const std::vector<double> values = presentValues(column);
    if (values.empty() || !std::ranges::all_of(values, isWhole)) return;
    const std::vector<double> distinct = distinctValues(column);
    const bool isUnique = distinct.size() == values.size();
    // pandas's index need not be unique, since it restarts in each table that was concatenated.
    if (column.missing == 0 &&
        (isIndex || column.name.starts_with("Unnamed: 0") ||
         (isUnique && isAmong(normalizedName(column.name), {"id", "index", "row", "rowid", "no", "#"})))) {
        column.exclusionReason = "it only counts the rows";
        return;
    }
    const std::vector<std::string> words = splitNameIntoWords(column.name);
    const std::string last = words.empty() ? "" : words.back();
    const bool isMany = distinct.size() >= kMinDistinctIds;
    const bool isInOrder = std::ranges::is_sorted(values) || std::ranges::is_sorted(values, std::greater());
    const bool hasNoGaps = distinct.back() - distinct.front() + 1 == static_cast<double>(distinct.size());
    const bool isCalledId = isCalledAnId(words);
    const bool isCalledNumber = last.ends_with("id") || last.ends_with("#") ||
                                isAmong(last, {"no", "nr", "num", "number", "index", "idx", "key", "row", "serial"});
    // The less the name says, the more the values must look like row numbers.
    bool identifies = false;
    if (isCalledId) {
        identifies = isMostlyDistinct(distinct.size(), values.size()) || (isMany && isInOrder);
    } else if (isCalledNumber) {
        identifies = isMany && isUnique && (isInOrder || hasNoGaps);
    } else {
        identifies = isMany && isUnique && isInOrder && hasNoGaps && std::abs(distinct.front()) <= 1;
    }
    const bool areDates = isAmong(normalizedName(column.name), {"date", "datetime", "timestamp"}) &&
                          isMostlyDistinct(distinct.size(), values.size());
    if (!identifies && !areDates) return;
    column.exclusionReason = areDates ? "it holds dates" : "it only numbers the rows";
    column.exclusionIsGuess = true;
}

void markIfFreeText(Column& column) {
    constexpr size_t kMaxFeatureCategories = 100, kMinDistinct = 5;
    const size_t distinct = column.categories.size(), filled = column.values.size() - column.missing;
    if (distinct == 0) {
        column.exclusionReason = "it is empty";
    } else if (distinct > kMaxFeatureCategories || (distinct >= kMinDistinct && isMostlyDistinct(distinct, filled))) {
        column.exclusionReason = "it holds names, dates or free text";
        column.exclusionIsGuess =
            distinct <= kMaxFeatureCategories && !isMostlyDistinct(distinct, column.values.size());
    } else if (distinct >= kMinDistinctIds && isCalledAnId(splitNameIntoWords(column.name)) && isGrouped(column)) {
        column.exclusionReason = "it only tells groups of rows apart";
        column.exclusionIsGuess = true;
    }
}

size_t likelyTarget(const std::vector<Column>& columns, DataTask task) {
    for (const char* const name : {"target", "label", "class", "outcome"}) {
        const auto found =
            std::ranges::find_if(columns, [&](const Column& column) { return sameName(column.name, name); });
        if (found != columns.end()) return found - columns.begin();
    }
    size_t last = columns.size() - 1;
    while (last > 0 && isUnlikelyTarget(columns[last], task)) --last;
    return last;
}

bool looksLikeClasses(const Column& column) {
    constexpr size_t kMaxNumberedClasses = 20, kMaxScatteredClasses = 5;
    constexpr double kMaxLabelRange = 100;
    if (column.isText) return true;
    const std::vector<double> values = distinctValues(column);
    const bool scattered = !values.empty() && values.back() - values.front() > kMaxLabelRange;
    return values.size() <=
               std::min(scattered ? kMaxScatteredClasses : kMaxNumberedClasses, column.values.size() / 2) &&
           std::ranges::all_of(values, isWhole);
}

}  // namespace mantissa
