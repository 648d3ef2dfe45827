#pragma once

#include "engine/data/tables/table_coder.h"

namespace mantissa {

/// Which columns do what.
struct ColumnRoles {
    std::optional<size_t> target;
    std::vector<size_t> features;
    DataTask task;  // Never Auto.
    std::vector<std::string> notices{};
};

/// What is known of the model that a table is for. Each is 0 if it is not known.
struct ModelWidths {
    /// It lets class numbers stand for themselves, though some never occur.
    int64_t output = 0;
    /// It settles whether columns that look like ids are features.
    int64_t input = 0;
};

/// Settles what `spec` leaves open, by its coding if that can. Throws InputError for a name that no column has.
ColumnRoles rolesOf(const std::vector<Column>& columns, const DataSpec& spec, int64_t inputWidth = 0);

/// A forecast can do with one, which is its own feature.
inline size_t columnsNeededFor(const DataSpec& spec) {
    return spec.task == DataTask::Forecast ? 1 : 2;
}

// Each of these throws an InputError that names the file.

/// The arrays "x" and "y". Columns that the spec's coding has are encoded by it, and the training rows decide the rest.
DataFiles loadTable(const DataSpec& spec, ModelWidths widths = {});
DataFiles encodeTable(const DataSpec& spec, const Table& table, const std::vector<Column>& columns,
                      ModelWidths widths = {});

/// A table that is to be encoded as an earlier one was.
class CodedTable {
public:
    /// Inference needs no targets, and answers empty rows too.
    enum class Use { Validation, Inference };

    /// By the spec's coding, which it must have. The message of an InputError names no file.
    CodedTable(const Path& path, const DataSpec& spec, Use use);
    CodedTable(const CodedTable&) = delete;
    CodedTable& operator=(const CodedTable&) = delete;

    /// For a forecast, the oldest comes first. With targets, those that lack one are left out.
    const std::vector<int64_t>& rows() const { return rows_; }
    int64_t line(int64_t row) const { return table_.line(row); }
    const TableCoder& coder() const { return coder_; }
    const std::vector<std::string>& notices() const { return notices_; }

private:
    TableCoding coding_;
    Table table_;
    std::vector<Column> columns_;
    TableCoder coder_;
    std::vector<std::string> notices_;
    std::vector<int64_t> rows_;
};

}  // namespace mantissa
