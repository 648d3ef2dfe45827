#include "engine/runs/store/store_writer.h"

#include <algorithm>

namespace mantissa {
namespace {

bool isCheckpoint(const Record& record) {
    return std::holds_alternative<Checkpoints>(record.body);
}

}  // namespace

StoreWriter::StoreWriter(const Path& store, std::vector<int64_t> ids)
    : ids_(std::move(ids)), writing_(std::async(std::launch::async, [this, store] { writeAll(store); })) {}

void StoreWriter::post(const Record& record) {
    if (const auto* const newer = std::get_if<Checkpoints>(&record.body)) {
        waiting_.dropIf([&](const Record& other) {
            return isCheckpoint(other) &&
                   std::ranges::all_of(std::get<Checkpoints>(other.body),
                                       [&](const auto& entry) { return newer->contains(entry.first); });
        });
    }
    waiting_.post(record);
}

void StoreWriter::writeAll(const Path& path) {
    constexpr std::chrono::milliseconds kTransactionInterval(200);
    try {
        Store store(path, Store::Access::Existing);
        for (bool last = false; !last;) {
            last = stop_.stop_requested();
            write(store, waiting_.drainAfter(kTransactionInterval, stop_.get_token()));
        }
    } catch (...) {
        failed_ = true;
        throw;
    }
}

// With a rollback journal, any reader holds up a commit. Training goes on meanwhile, and its records wait in memory.
void StoreWriter::appendWhenUnlocked(Store& store, const std::vector<Record>& records) {
    constexpr int kMaxAttemptsAfterStop = 10;
    for (int attemptsLeft = kMaxAttemptsAfterStop;;) {
        try {
            return store.append(ids_, records);
        } catch (const sqlite::Busy&) {
            if (stop_.stop_requested() && --attemptsLeft == 0) throw;
            if (!std::exchange(hasWaited_, true))
                warnings_.post("another process is keeping the store locked. The log is written when it is done.");
        }
    }
}

void StoreWriter::write(Store& store, std::vector<Record> records) {
    if (records.empty()) return;
    try {
        appendWhenUnlocked(store, records);
        if (std::ranges::any_of(records, isCheckpoint)) lastCheckpointFailed_ = false;
    } catch (const std::exception& error) {
        // The log is far smaller, and may still fit.
        if (std::erase_if(records, isCheckpoint) == 0) throw;
        appendWhenUnlocked(store, records);
        if (!std::exchange(lastCheckpointFailed_, true))
            warnings_.post("a backup could not be written, so any earlier one stays. " + describeFailure(error));
    }
}

void StoreWriter::finish() {
    stop_.request_stop();
    writing_.get();
}

}  // namespace mantissa
