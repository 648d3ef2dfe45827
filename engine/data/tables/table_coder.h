#pragma once

#include <span>

#include "engine/data/data_files.h"
#include "engine/data/tables/columns.h"

namespace mantissa {

inline constexpr int64_t kMaxTableValues = int64_t{1} << 28;

/// The name of the class that one of a target column's values stands for.
std::string classOf(const Column& target, double value);

/// Turns one table's rows into numbers. It borrows all that it is given. Each function throws InputError.
class TableCoder {
public:
    TableCoder(const TableCoding& coding, bool standardize, const Table& table, const std::vector<Column>& columns);

    Array inputs(std::span<const int64_t> rows) const;
    Array targets(std::span<const int64_t> rows) const;
    /// Which categories the coding lacks, and how many cells of these rows are missing and are filled in.
    std::vector<std::string> noticesFor(std::span<const int64_t> rows) const;

private:
    struct Source {
        const Column* column;
        /// For each of the column's categories, its place among the coding's, or -1.
        std::vector<int64_t> places{};
    };

    const Column& usable(const std::string& name, bool asNumbers) const;

    const TableCoding& coding_;
    bool standardize_;
    const Table& table_;
    const std::vector<Column>& columns_;
    ColumnIndex index_;
    std::vector<Source> sources_;  // By feature.
    int64_t width_ = 0;
};

/// How many inputs of the model the feature takes.
int64_t widthOf(const FeatureCoding& feature);

/// For arrays in place of the table that a model was trained on: standardises them as its columns were, if they were.
/// Returns a notice if it has done so.
std::optional<std::string> standardizeAsTrained(std::map<std::string, Array>& inputs, const DataSpec& spec);

}  // namespace mantissa
