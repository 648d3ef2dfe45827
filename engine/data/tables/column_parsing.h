#pragma once

#include <map>

#include "engine/data/tables/table.h"
#include "engine/project/data_spec.h"

namespace mantissa {

inline constexpr size_t kMaxCategories = 1000;

/// One column of a table, read as numbers or as categories.
struct Column {
    std::string name;
    bool isText = false;
    /// For each row, the number or the category's index. NaN marks a missing cell.
    std::vector<double> values{};
    std::vector<std::string> categories{};  // Sorted.
    int64_t missing = 0;
    /// Why the column cannot be used, or empty. It is reported only if the column is a feature or the target.
    std::string error{};
    /// Why the column is not a feature by default, such as "it only counts the rows", or empty.
    std::string exclusionReason{};
    /// Whether `exclusionReason` is only a guess. The column is then kept if the model's input has room for it.
    bool exclusionIsGuess = false;
    /// A notice about a possible typo, which is read as it stands.
    std::string warning{};
    /// The decimal mark that the numbers were read with, if the table or a setting showed one.
    DecimalMark decimal = DecimalMark::Auto;
};

/// Parses every column as numbers or as categories. With a trained model's `preprocessing`, its categorical columns
/// stay categorical whatever they hold, and its numeric ones keep their decimal marks.
std::vector<Column> readColumns(const Table& table, DecimalMark decimal,
                                const std::optional<TablePreprocessing>& preprocessing);

/// Finds columns by name, or else by a name that differs only in case and underscores.
class ColumnIndex {
public:
    explicit ColumnIndex(const std::vector<Column>& columns);

    std::optional<size_t> find(const std::string& name) const;
    /// Like find(), but throws InputError if there is no such column.
    size_t at(const std::string& name) const;

private:
    const std::vector<Column>& columns_;
    std::map<std::string, size_t> exact_;
    std::multimap<std::string, size_t> plain_;
};

}  // namespace mantissa
