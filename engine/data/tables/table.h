#pragma once

#include "engine/data/tables/csv_records.h"

namespace mantissa {

/// The header and the rows of data in a file, without its titles, totals and empty columns.
class Table {
public:
    /// Whether a row between others that has all its cells empty is one.
    enum class EmptyRows { PassedOver, Kept };

    /// Throws an InputError that names the line, and leaves naming the file to the caller.
    explicit Table(const Path& path, size_t columnsNeeded = 2, EmptyRows emptyRows = EmptyRows::PassedOver);

    /// None is empty, and no two are equal.
    const std::vector<std::string>& names() const { return names_; }
    size_t rows() const { return rows_.size(); }
    std::string_view cell(size_t row, size_t column) const {
        return rows_[row].record == kNoRecord ? "" : records_.cell(rows_[row].record, columns_[column]);
    }
    int64_t line(size_t row) const { return rows_[row].line; }
    bool isNamed(size_t column) const { return hasHeader_ && !records_.cell(header_, columns_[column]).empty(); }
    bool hasHeader() const { return hasHeader_; }
    char separator() const { return records_.separator(); }
    /// What was passed over or assumed.
    const std::vector<std::string>& notices() const { return notices_; }

private:
    static constexpr uint32_t kNoRecord = ~uint32_t{0};
    struct Row {
        uint32_t record, line;
    };

    size_t filledIn(size_t record) const;
    void findColumns();
    void findHeader();
    bool readsAsNames(size_t record) const;
    void nameColumns();
    bool isFootnote(size_t record) const;
    bool sumsRowsAbove(size_t record) const;
    void gatherRows();
    void addEmptyRows();

    CsvRecords records_;
    std::vector<size_t> columns_;
    size_t header_ = 0;  // Or the first row, where there is none.
    bool hasHeader_ = true;
    std::vector<Row> rows_;
    std::vector<std::string> names_;
    std::vector<std::string> notices_;
};

}  // namespace mantissa
