#pragma once

#include <future>
#include <stop_token>

#include "engine/runs/store/store.h"
#include "engine/support/mailbox.h"

namespace mantissa {

/// Appends records to the store on a thread of its own, so that training never waits for the disk.
class StoreWriter {
public:
    /// `ids` holds the run of each variant.
    StoreWriter(const Path& store, std::vector<int64_t> ids);
    StoreWriter(const StoreWriter&) = delete;
    StoreWriter& operator=(const StoreWriter&) = delete;
    ~StoreWriter() { stop_.request_stop(); }

    /// Queues a record. A checkpoint replaces any older one of the same runs that is still in the queue.
    void post(const Record& record);
    /// Whether even the log cannot be written any more.
    bool hasFailed() const { return failed_; }
    /// Returns and clears the warnings: that a checkpoint could not be written though the log could, or that another
    /// process has kept the store locked for long.
    std::vector<std::string> takeWarnings() { return warnings_.drain(); }
    /// Waits until all is written. Throws what stopped the writing, if anything did.
    void finish();

private:
    void writeAll(const Path& path);
    void write(Store& store, std::vector<Record> records);
    void appendWhenUnlocked(Store& store, const std::vector<Record>& records);

    std::vector<int64_t> ids_;
    Mailbox<Record> waiting_;
    Mailbox<std::string> warnings_;
    bool lastCheckpointFailed_ = false, hasWaited_ = false;
    std::atomic<bool> failed_ = false;
    std::stop_source stop_;
    std::future<void> writing_;  // It is last, as its destructor waits for the thread that uses the others.
};

}  // namespace mantissa
