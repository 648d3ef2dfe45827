#include "engine/data/tables/column_parsing.h"

#include <QString>
#include <algorithm>
#include <cmath>
#include <set>

#include "engine/data/tables/cell_values.h"
#include "engine/data/tables/column_guesses.h"
#include "engine/model/config_schema.h"
#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
constexpr size_t kNoRow = ~size_t{0};

/// Counts of a column's numeric and text cells, and the first row of each sort, which is kNoRow if there is none.
struct CellCounts {
    size_t numbers = 0, words = 0;
    size_t word = kNoRow, pointOnly = kNoRow, commaOnly = kNoRow, ambiguous = kNoRow;

    /// The distinct numeric and text cells, up to kFew + 1 of each.
    std::set<std::string_view> distinctNumbers, distinctWords;
    static constexpr size_t kFew = 10;

    /// Whether the column is numeric. A few words among numbers are typos, and one word may stand for "unknown" many
    /// times. Neither makes the column categorical.
    bool isNumeric() const {
        const bool measures = distinctNumbers.size() > kFew && distinctWords.size() <= kFew / 2;
        return numbers > 0 && (words * 9 <= numbers || (words == 1 && numbers > 2) || measures);
    }
};

CellCounts countCells(const Table& table, size_t column) {
    CellCounts found;
    for (size_t row = table.rows(); row-- > 0;) {
        const std::string_view cell = table.cell(row, column);
        if (isMissing(cell, true)) continue;
        const CellNumber number = parseCellNumber(cell);
        ++(number.isNumber() ? found.numbers : found.words);
        std::set<std::string_view>& spellings = number.isNumber() ? found.distinctNumbers : found.distinctWords;
        if (spellings.size() <= CellCounts::kFew) spellings.insert(cell);
        if (number.isNumber() && number.withPoint == number.withComma) continue;
        (!number.isNumber()  ? found.word
         : !number.withComma ? found.pointOnly
         : !number.withPoint ? found.commaOnly
                             : found.ambiguous) = row;
    }
    return found;
}

DecimalMark markShownBy(bool point, bool comma) {
    return point == comma ? DecimalMark::Auto : point ? DecimalMark::Point : DecimalMark::Comma;
}

DecimalMark markShownBy(const CellCounts& found) {
    return markShownBy(found.pointOnly != kNoRow, found.commaOnly != kNoRow);
}

/// Evidence for a column's decimal mark from outside the column.
struct MarkHints {
    DecimalMark given;    // The user's setting.
    DecimalMark ofTable;  // What the table's columns show together.
    DecimalMark trained;
    bool tableDiffersFromTraining;
};

/// What a model's fitted preprocessing says about each column, keyed by normalizedName().
struct TrainedColumns {
    std::set<std::string> categorical;
    std::map<std::string, DecimalMark> marks;

    explicit TrainedColumns(const std::optional<TablePreprocessing>& preprocessing) {
        if (!preprocessing) return;
        for (const FeaturePreprocessing& feature : preprocessing->features) {
            if (feature.categories) categorical.insert(normalizedName(feature.name));
            if (feature.decimal != DecimalMark::Auto) marks[normalizedName(feature.name)] = feature.decimal;
        }
        const auto isWord = [](const std::string& name) { return whyRefused([&] { parseNumber(name); }).has_value(); };
        if (std::ranges::any_of(preprocessing->classes, isWord))
            categorical.insert(normalizedName(preprocessing->target));
        if (preprocessing->targetDecimal != DecimalMark::Auto)
            marks[normalizedName(preprocessing->target)] = preprocessing->targetDecimal;
    }

    DecimalMark markOf(const std::string& column) const {
        const auto found = marks.find(normalizedName(column));
        return found == marks.end() ? DecimalMark::Auto : found->second;
    }
};

class ColumnReader {
public:
    ColumnReader(const Table& table, size_t index) : table_(table), index_(index), column_{table.names()[index]} {}

    Column numbers(const CellCounts& found, const MarkHints& hints) && {
        DecimalMark mark = DecimalMark::Auto;
        for (const DecimalMark known : {hints.given, markShownBy(found), hints.trained, hints.ofTable})
            mark = mark == DecimalMark::Auto ? known : mark;
        const bool isAmbiguous = found.ambiguous != kNoRow && hints.given == DecimalMark::Auto;
        if (found.word == 0) {
            recordError(
                0,
                "which is not a number, as the rest are. Correct it, or if that line is the header, remove those "
                "above it.");
        } else if (found.word != kNoRow) {
            recordError(found.word,
                        "which is not a number, as the rest are. Correct it, empty it, or leave the column out.");
        } else if (found.pointOnly != kNoRow && found.commaOnly != kNoRow) {
            recordError(std::max(found.pointOnly, found.commaOnly),
                        fmt::format("but line {} has the other decimal mark. Use one.",
                                    table_.line(std::min(found.pointOnly, found.commaOnly))));
        } else if (isAmbiguous && mark == DecimalMark::Auto && !isPlainDecimal(found.ambiguous)) {
            recordError(found.ambiguous,
                        "which could be read two ways. Set the data's decimal mark to point or comma.");
        } else if (isAmbiguous && hints.trained != DecimalMark::Auto &&
                   (hints.tableDiffersFromTraining || looksLikeDecimalComma(found, mark))) {
            recordError(
                found.ambiguous,
                fmt::format("which could be read two ways: the model was trained on a decimal {}, but this table "
                            "seems to have the other. Set the data's decimal mark to point or comma.",
                            kDecimalMarks.of(hints.trained)));
        }
        column_.decimal = mark == DecimalMark::Auto && isAmbiguous ? DecimalMark::Point : mark;
        for (size_t row = 0; row < table_.rows(); ++row) {
            const CellNumber number = parseCellNumber(table_.cell(row, index_));
            const double value = (mark == DecimalMark::Comma ? number.withComma : number.withPoint).value_or(kMissing);
            if (number.isNumber() && std::isnan(value))
                recordError(row, fmt::format("but the decimal mark is a {}.", kDecimalMarks.of(mark)));
            if (std::isinf(value))
                recordError(row, "which is not finite. Correct it, empty it, or leave the column out.");
            add(value);
        }
        markIfIdentifier(column_, table_.hasHeader() && !table_.isNamed(index_) && index_ == 0);
        return std::move(column_);
    }

    Column categories() && {
        column_.isText = true;
        std::map<std::string_view, std::string> spellings;
        std::map<std::string, double> indices;
        for (size_t row = 0; row < table_.rows() && spellings.size() <= kMaxCategories; ++row) {
            const std::string_view cell = table_.cell(row, index_);
            if (isMissing(cell, false) || spellings.contains(cell)) continue;
            // Normalise Unicode composition and white space, so that cells that look alike are one category.
            const QString plain =
                QString::fromUtf8(cell.data(), cell.size()).simplified().normalized(QString::NormalizationForm_C);
            indices[spellings[cell] = plain.toStdString()];
        }
        for (auto& [name, index] : indices) {
            index = static_cast<double>(column_.categories.size());
            column_.categories.push_back(name);
        }
        for (size_t row = 0; row < table_.rows() && spellings.size() <= kMaxCategories; ++row) {
            const auto found = spellings.find(table_.cell(row, index_));
            add(found == spellings.end() ? kMissing : indices.at(found->second));
        }
        if (spellings.size() > kMaxCategories)
            column_.error =
                fmt::format("the column '{}' is past the limit of {} different words.", column_.name, kMaxCategories);
        markIfFreeText(column_);
        warnOfCaseVariants();
        return std::move(column_);
    }

private:
    void add(double value) {
        column_.values.push_back(value);
        column_.missing += std::isnan(value) ? 1 : 0;
    }

    void warnOfCaseVariants() {
        std::map<QString, std::string> folded;
        for (const std::string& category : column_.categories) {
            const auto [other, isNew] = folded.try_emplace(QString::fromStdString(category).toCaseFolded(), category);
            if (!isNew)
                column_.warning = fmt::format("Under '{}', '{}' and '{}' are taken for two categories.", column_.name,
                                              other->second, category);
        }
    }

    /// Records the column's first error, quoting the cell in `row`.
    void recordError(size_t row, const std::string& why) {
        if (!column_.error.empty()) return;
        const std::string_view cell = table_.cell(row, index_);
        const std::string shown = QString::fromUtf8(cell.data(), cell.size()).left(60).toStdString();
        column_.error = fmt::format("line {} has '{}' under '{}', {}", table_.line(row), shown, column_.name, why);
    }

    /// Whether a cell such as "1.234" can be taken to have a decimal point. It cannot between semicolons, which come
    /// from locales where the point separates thousands.
    bool isPlainDecimal(size_t row) const {
        return table_.separator() != ';' && table_.cell(row, index_).find(',') == std::string_view::npos;
    }

    /// Whether the only evidence is a cell such as "1,250" between semicolons, which suggests a decimal comma.
    bool looksLikeDecimalComma(const CellCounts& found, DecimalMark mark) const {
        return mark == DecimalMark::Point && found.pointOnly == kNoRow && table_.separator() == ';' &&
               table_.cell(found.ambiguous, index_).find(',') != std::string_view::npos;
    }

    const Table& table_;
    size_t index_;
    Column column_;
};

}  // namespace

std::vector<Column> readColumns(const Table& table, DecimalMark decimal,
                                const std::optional<TablePreprocessing>& preprocessing) {
    const TrainedColumns trained(preprocessing);
    std::set<DecimalMark> trainedMarks;
    for (const auto& entry : trained.marks) trainedMarks.insert(entry.second);
    std::vector<std::optional<CellCounts>> numeric(table.names().size());
    bool point = false, comma = false, differs = false;
    for (size_t i = 0; i < numeric.size(); ++i) {
        const CellCounts found = countCells(table, i);
        if (!found.isNumeric() || trained.categorical.contains(normalizedName(table.names()[i]))) continue;
        numeric[i] = found;
        point = point || found.pointOnly != kNoRow;
        comma = comma || found.commaOnly != kNoRow;
        const DecimalMark shown = markShownBy(found), before = trained.markOf(table.names()[i]);
        if (shown != DecimalMark::Auto)
            differs = differs || (before == DecimalMark::Auto ? !trainedMarks.contains(shown) : before != shown);
    }
    std::vector<Column> columns;
    for (size_t i = 0; const std::optional<CellCounts>& found : numeric) {
        const MarkHints hints{decimal, markShownBy(point, comma), trained.markOf(table.names()[i]), differs};
        ColumnReader reader(table, i++);
        columns.push_back(found ? std::move(reader).numbers(*found, hints) : std::move(reader).categories());
    }
    return columns;
}

ColumnIndex::ColumnIndex(const std::vector<Column>& columns) : columns_(columns) {
    for (size_t i = 0; i < columns.size(); ++i) {
        exact_.emplace(columns[i].name, i);
        plain_.emplace(normalizedName(columns[i].name), i);
    }
}

std::optional<size_t> ColumnIndex::find(const std::string& name) const {
    if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
    const auto [first, end] = plain_.equal_range(normalizedName(name));
    return first != end && std::next(first) == end ? std::optional(first->second) : std::nullopt;
}

size_t ColumnIndex::at(const std::string& name) const {
    if (const std::optional<size_t> found = find(name)) return *found;
    std::vector<std::string> names(columns_.size());
    std::ranges::transform(columns_, names.begin(), &Column::name);
    refuse("there is no column '{}'. The table has: {}.", name, shortList(names));
}

}  // namespace mantissa
