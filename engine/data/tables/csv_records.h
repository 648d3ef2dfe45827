#pragma once

#include <string_view>
#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

inline constexpr size_t kMaxTableBytes = size_t{256} << 20U;
inline constexpr size_t kMaxTableCells = size_t{1} << 26U;
inline constexpr size_t kMaxColumns = 10'000;

/// Returns the cell without leading and trailing white space.
std::string_view trimmed(std::string_view cell);

/// The non-empty rows of a CSV or TSV file, split into trimmed cells by libcsv.
class CsvRecords {
public:
    /// Reads a file, and detects its separator. Throws an InputError, which leaves naming the file to the caller.
    static CsvRecords read(const Path& path);

    char separator() const { return separator_; }
    size_t size() const { return records_.size(); }
    size_t width(size_t record) const { return records_[record].cells; }
    /// Returns the line on which the record begins, from 1.
    int64_t line(size_t record) const { return records_[record].line; }
    /// Returns a cell, which is empty if `column` is past the record's end.
    std::string_view cell(size_t record, size_t column) const;
    /// These return the line numbers of rows whose cells are all empty, such as ",,", and of lines with nothing on
    /// them.
    const std::vector<uint32_t>& emptyLines() const { return emptyLines_; }
    const std::vector<uint32_t>& blankLines() const { return blankLines_; }

    /// Returns the most common number of cells in a record, and how many records have it. The wider wins a tie.
    std::pair<size_t, size_t> mostCommonWidth() const;

private:
    struct Record {
        uint32_t firstCell, cells, line;
    };

    /// With `isSample`, `content` is only the start of the file, so it may end inside a quote.
    CsvRecords(std::string_view content, char separator, bool isSample);
    void addCell(std::string_view cell);
    void endRecord();

    char separator_;
    std::string text_;
    std::vector<uint32_t> bounds_{0};  // The cells' offsets in `text_`.
    std::vector<Record> records_;
    std::vector<uint32_t> emptyLines_, blankLines_;
    Record open_{0, 0, 1};
    bool recordEnded_ = true;
};

}  // namespace mantissa
