#include "engine/store/store_writer.h"

#include <algorithm>

namespace mantissa {
namespace {

bool isBackup(const Record& record) {
    return std::holds_alternative<Backups>(record.body);
}

}  // namespace

StoreWriter::StoreWriter(const Path& store, std::vector<int64_t> ids)
    : ids_(std::move(ids)), writing_(std::async(std::launch::async, [this, store] { writeAll(store); })) {}

void StoreWriter::post(const Record& record) {
    if (const auto* const newer = std::get_if<Backups>(&record.body)) {
        waiting_.dropIf([&](const Record& other) {
            return isBackup(other) && std::ranges::all_of(std::get<Backups>(other.body), [&](const auto& entry) {
                       return newer->contains(entry.first);
                   });
        });
    }
    waiting_.post(record);
}

void StoreWriter::writeAll(const Path& path) {
    constexpr std::chrono::milliseconds kBetweenTransactions(200);
    try {
        Store store(path, Store::Access::Existing);
        for (bool last = false; !last;) {
            last = stop_.stop_requested();
            write(store, waiting_.drainAfter(kBetweenTransactions, stop_.get_token()));
        }
    } catch (...) {
        failed_ = true;
        throw;
    }
}

void StoreWriter::write(Store& store, std::vector<Record> records) {
    if (records.empty()) return;
    try {
        store.append(ids_, records);
        if (std::ranges::any_of(records, isBackup)) lastBackupFailed_ = false;
    } catch (const std::exception& error) {
        // The log is far smaller, and may still fit.
        if (std::erase_if(records, isBackup) == 0) throw;
        store.append(ids_, records);
        if (!std::exchange(lastBackupFailed_, true))
            warnings_.post("a backup could not be written, so any earlier one stays. " + describeFailure(error));
    }
}

void StoreWriter::finish() {
    stop_.request_stop();
    writing_.get();
}

}  // namespace mantissa
