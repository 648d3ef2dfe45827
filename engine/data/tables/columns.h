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
    /// By row: the number, or the category's index. NaN where the cell is missing.
    std::vector<double> values{};
    std::vector<std::string> categories{};  // In order.
    int64_t missing = 0;
    /// Why it cannot be used. It matters only once the column is.
    std::string fault{};
    /// Why it is no feature unless it is asked for.
    std::string uselessAs{};
    /// Whether that is only likely, so that a model with an input for the column outweighs it.
    bool mayBeUseful = false;
    /// What may be a slip, and is taken as it stands.
    std::string doubt{};
    /// The mark that its numbers were read with, if the table or a setting showed one.
    DecimalMark decimal = DecimalMark::Auto;
};

/// Under a model's `coding`, its columns of categories are categories whatever they hold, and its numbers have the
/// decimal marks that they had in training.
std::vector<Column> readColumns(const Table& table, DecimalMark decimal, const std::optional<TableCoding>& coding);

/// Finds columns by name, or else by a name that differs only in case and underscores.
class ColumnIndex {
public:
    explicit ColumnIndex(const std::vector<Column>& columns);

    std::optional<size_t> find(const std::string& name) const;
    /// Throws InputError.
    size_t at(const std::string& name) const;

private:
    const std::vector<Column>& columns_;
    std::map<std::string, size_t> exact_;
    std::multimap<std::string, size_t> plain_;
};

}  // namespace mantissa
