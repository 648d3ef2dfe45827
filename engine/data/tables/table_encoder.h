#pragma once

#include <span>

#include "engine/data/array_loader.h"
#include "engine/data/tables/column_parsing.h"

namespace mantissa {

inline constexpr int64_t kMaxTableValues = int64_t{1} << 28;

/// Returns the class name for one of a target column's values.
std::string classNameOf(const Column& target, double value);

/// Applies fitted preprocessing to a table's rows: mean imputation, standardisation and one-hot encoding. Its arguments
/// must outlive it. Each function throws InputError.
class TableEncoder {
public:
    TableEncoder(const TablePreprocessing& preprocessing, bool standardize, const Table& table,
                 const std::vector<Column>& columns);

    Array inputs(std::span<const int64_t> rows) const;
    Array targets(std::span<const int64_t> rows) const;
    /// Returns notices about categories that were not seen in training, and about the missing cells of these rows.
    std::vector<std::string> noticesFor(std::span<const int64_t> rows) const;

private:
    struct FeatureColumn {
        const Column* column;
        /// For each of the column's categories, its index among the fitted categories, or -1.
        std::vector<int64_t> indices{};
    };

    const Column& usableColumn(const std::string& name, bool asNumbers) const;

    const TablePreprocessing& preprocessing_;
    bool standardize_;
    const Table& table_;
    const std::vector<Column>& columns_;
    ColumnIndex index_;
    std::vector<FeatureColumn> sources_;  // One for each feature.
    int64_t width_ = 0;
};

/// Returns how many values the feature becomes: one for a number, or one for each category.
int64_t encodedWidth(const FeaturePreprocessing& feature);

/// Standardises arrays that stand in for the table that a model was trained on, with that table's statistics, if the
/// table was standardised. Returns a notice if it has done so.
std::optional<std::string> standardizeAsTrained(std::map<std::string, Array>& inputs, const DataSpec& spec);

}  // namespace mantissa
