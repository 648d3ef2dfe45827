#include "engine/data/tables/csv_records.h"

#include <csv.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "engine/data/text_file.h"
#include "engine/support/error.h"

namespace mantissa {

std::string_view trimmed(std::string_view cell) {
    for (size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
        for (const std::string_view space : {" ", "\t", "\n", "\u00A0"}) {
            if (cell.starts_with(space)) cell.remove_prefix(space.size());
            if (cell.ends_with(space)) cell.remove_suffix(space.size());
        }
    }
    return cell;
}

CsvRecords CsvRecords::read(const Path& path) {
    constexpr size_t kSampleBytes = 1 << 19;
    const std::string content =
        readText(path, kMaxTableBytes, "Save it with that encoding, which spreadsheets call \"CSV UTF-8\".");
    const std::string_view sample = std::string_view(content).substr(0, kSampleBytes);
    // The separator that splits most rows into equally many cells wins. A tab or semicolon wins a tie with the comma,
    // since decimal commas split every row evenly too.
    char best = ',';
    size_t mostAgreeing = 0;
    for (const char separator : {'\t', ';', ',', '|'}) {
        const auto [width, agreeing] = CsvRecords(sample, separator, true).mostCommonWidth();
        if (width < 2 || agreeing <= mostAgreeing) continue;
        best = separator;
        mostAgreeing = agreeing;
    }
    return {content, best, false};
}

CsvRecords::CsvRecords(std::string_view content, char separator, bool isSample) : separator_(separator) {
    csv_parser parser{};
    csv_init(&parser, 0);
    const std::unique_ptr<csv_parser, void (*)(csv_parser*)> release(&parser, csv_free);
    csv_set_delim(&parser, separator);
    csv_set_blk_size(&parser, 1 << 22);
    const auto onCell = [](void* cell, size_t size, void* self) {
        static_cast<CsvRecords*>(self)->addCell({static_cast<const char*>(cell), size});
    };
    const auto onRecord = [](int, void* self) { static_cast<CsvRecords*>(self)->endRecord(); };
    const auto refuseOpenQuote = [&] {
        refuse("line {} opens a quote that is never closed. Close it, or remove it.", open_.line);
    };
    const auto requireWithinLimits = [&] {
        if (isSample) return;
        if (bounds_.size() > kMaxTableCells) refuse("it is past the limit of {} cells.", kMaxTableCells);
        if (open_.cells > kMaxColumns) refuse("line {} is past the limit of {} columns.", open_.line, kMaxColumns);
    };

    for (uint32_t line = 1; !content.empty(); ++line) {
        const std::string_view next = content.substr(0, std::min(content.find('\n'), content.size() - 1) + 1);
        if (recordEnded_) open_ = {static_cast<uint32_t>(bounds_.size() - 1), 0, line};
        // A stray quote inside a cell is harmless, but not in one that has run on from an earlier line.
        csv_set_opts(&parser, recordEnded_ || isSample ? 0 : CSV_STRICT);
        recordEnded_ = recordEnded_ && next.find_first_not_of(" \n") == std::string_view::npos;
        if (recordEnded_) blankLines_.push_back(line);
        if (csv_parse(&parser, next.data(), next.size(), onCell, onRecord, this) != next.size()) {
            if (csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
            refuseOpenQuote();
        }
        content.remove_prefix(next.size());
        requireWithinLimits();
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(&parser, onCell, onRecord, this) != 0 && !isSample) refuseOpenQuote();
    requireWithinLimits();
}

void CsvRecords::addCell(std::string_view cell) {
    if (++open_.cells > kMaxColumns) return;
    text_ += trimmed(cell);
    bounds_.push_back(static_cast<uint32_t>(text_.size()));
}

void CsvRecords::endRecord() {
    recordEnded_ = true;
    if (bounds_[open_.firstCell] != text_.size()) return records_.push_back(open_);
    bounds_.resize(open_.firstCell + 1);
    emptyLines_.push_back(open_.line);
}

std::string_view CsvRecords::cell(size_t record, size_t column) const {
    if (column >= width(record)) return {};
    const size_t index = records_[record].firstCell + column;
    return std::string_view(text_).substr(bounds_[index], bounds_[index + 1] - bounds_[index]);
}

std::pair<size_t, size_t> CsvRecords::mostCommonWidth() const {
    std::map<size_t, size_t, std::greater<>> counts;
    for (const Record& record : records_) ++counts[record.cells];
    if (counts.empty()) return {0, 0};
    return *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
}

}  // namespace mantissa
