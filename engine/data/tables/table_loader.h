#pragma once

// Loads a CSV table as a data set: chooses the target and features, splits the rows and fits the preprocessing.

#include "engine/data/tables/table_encoder.h"

namespace mantissa {

/// The indices of the target and feature columns, and the task that follows from them.
struct ColumnRoles {
    std::optional<size_t> target;
    std::vector<size_t> features;
    DataTask task;  // Never Auto.
    std::vector<std::string> notices{};
};

/// What is known of the model that a table is for. Each is 0 if it is not known.
struct ModelWidths {
    /// The output's width. Integer labels below it are their own class indices, even if some never occur.
    int64_t output = 0;
    /// The input's width. It decides whether columns that look like ids are features.
    int64_t input = 0;
};

/// Chooses the roles that `spec` leaves unset, from its fitted preprocessing if possible, or else by heuristics. Throws
/// InputError for a name that no column has.
ColumnRoles chooseColumnRoles(const std::vector<Column>& columns, const DataSpec& spec, int64_t inputWidth = 0);

/// Returns the fewest columns that the task needs. A forecast needs only one, since its target is also a feature.
inline size_t columnsNeededFor(const DataSpec& spec) {
    return spec.task == DataTask::Forecast ? 1 : 2;
}

// Each of these throws an InputError that names the file.

/// Returns the arrays "x" and "y", and any sample weights. Columns that the spec's preprocessing covers are encoded by
/// it, and the rest are fitted on the training rows.
LoadedArrays loadTable(const DataSpec& spec, ModelWidths widths = {});
/// Does the same for a table that has already been read.
LoadedArrays encodeTable(const DataSpec& spec, const Table& table, const std::vector<Column>& columns,
                         ModelWidths widths = {});

/// A validation or inference table, which is encoded with the preprocessing that was fitted on the training table.
class EncodedTable {
public:
    /// Inference needs no targets, and keeps empty rows.
    enum class Use { Validation, Inference };

    /// The spec must have tablePreprocessing. The message of an InputError names no file.
    EncodedTable(const Path& path, const DataSpec& spec, Use use);
    EncodedTable(const EncodedTable&) = delete;
    EncodedTable& operator=(const EncodedTable&) = delete;

    /// Returns the indices of the usable rows, oldest first for a forecast. If targets are needed, rows without one are
    /// left out.
    const std::vector<int64_t>& rows() const { return rows_; }
    int64_t line(int64_t row) const { return table_.line(row); }
    const Table& table() const { return table_; }
    const std::vector<Column>& columns() const { return columns_; }
    const TableEncoder& encoder() const { return encoder_; }
    const std::vector<std::string>& notices() const { return notices_; }

private:
    TablePreprocessing preprocessing_;
    Table table_;
    std::vector<Column> columns_;
    TableEncoder encoder_;
    std::vector<std::string> notices_;
    std::vector<int64_t> rows_;
};

}  // namespace mantissa
