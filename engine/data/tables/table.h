#pragma once

#include "engine/data/tables/csv_records.h"

namespace mantissa {

/// The header and data rows of a CSV file, without its titles, totals, footnotes and empty columns.
class Table {
public:
    /// What to do with a row inside the table whose cells are all empty.
    enum class EmptyRows { Skipped, Kept };

    /// Throws an InputError that names the line, and leaves naming the file to the caller.
    explicit Table(const Path& path, size_t columnsNeeded = 2, EmptyRows emptyRows = EmptyRows::Skipped);

    /// Returns the column names, which are non-empty and unique.
    const std::vector<std::string>& names() const { return names_; }
    size_t rows() const { return rows_.size(); }
    /// Returns 0, 1, ..., rows() - 1.
    std::vector<int64_t> rowIndices() const;
    std::string_view cell(size_t row, size_t column) const {
        return rows_[row].record == kNoRecord ? "" : records_.cell(rows_[row].record, columns_[column]);
    }
    int64_t line(size_t row) const { return rows_[row].line; }
    bool isNamed(size_t column) const { return hasHeader_ && !records_.cell(header_, columns_[column]).empty(); }
    bool hasHeader() const { return hasHeader_; }
    char separator() const { return records_.separator(); }
    /// Returns messages about what was skipped or assumed.
    const std::vector<std::string>& notices() const { return notices_; }

private:
    static constexpr uint32_t kNoRecord = ~uint32_t{0};
    struct Row {
        uint32_t record, line;
    };

    size_t countFilledCells(size_t record) const;
    void findColumns();
    void findHeader();
    bool looksLikeHeader(size_t record) const;
    void nameColumns();
    bool isFootnote(size_t record) const;
    bool sumsRowsAbove(size_t record) const;
    void gatherRows();
    void addEmptyRows();

    CsvRecords records_;
    std::vector<size_t> columns_;
    size_t header_ = 0;  // The header's record, or the first row's if there is no header.
    bool hasHeader_ = true;
    std::vector<Row> rows_;
    std::vector<std::string> names_;
    std::vector<std::string> notices_;
};

}  // namespace mantissa
