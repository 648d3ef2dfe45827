#pragma once

#include <string_view>
#include <vector>

#include "engine/io/disk.h"

namespace mantissa {

inline constexpr size_t kMaxTableBytes = size_t{256} << 20U;
inline constexpr size_t kMaxTableCells = size_t{1} << 26U;
inline constexpr size_t kMaxColumns = 10'000;

/// Without the blanks at either end.
std::string_view trimmed(std::string_view cell);

/// The rows of a CSV or TSV file that have anything in them, split into trimmed cells.
class CsvRecords {
public:
    /// Finds the separator by itself. Throws an InputError, which leaves naming the file to the caller.
    static CsvRecords read(const Path& path);

    char separator() const { return separator_; }
    size_t size() const { return records_.size(); }
    size_t width(size_t record) const { return records_[record].cells; }
    /// Where the record begins in the file, from 1.
    int64_t line(size_t record) const { return records_[record].line; }
    /// Empty past the record's end.
    std::string_view cell(size_t record, size_t column) const;
    /// The lines of the rows whose cells are all empty, and the lines that have nothing on them.
    const std::vector<uint32_t>& emptyLines() const { return emptyLines_; }
    const std::vector<uint32_t>& blankLines() const { return blankLines_; }

    /// The width that most records have, and how many have it. Of equally common ones, the widest.
    std::pair<size_t, size_t> usualWidth() const;

private:
    struct Record {
        uint32_t firstCell, cells, line;
    };

    /// A sample may end anywhere.
    CsvRecords(std::string_view content, char separator, bool isSample);
    void addCell(std::string_view cell);
    void endRecord();

    char separator_;
    std::string text_;
    std::vector<uint32_t> bounds_{0};  // Of the cells in `text_`.
    std::vector<Record> records_;
    std::vector<uint32_t> emptyLines_, blankLines_;
    Record open_{0, 0, 1};
    bool recordEnded_ = true;
};

}  // namespace mantissa
