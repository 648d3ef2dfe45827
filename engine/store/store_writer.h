#pragma once

#include <future>
#include <stop_token>

#include "engine/store/store.h"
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

    void post(const Record& record) { waiting_.post(record); }
    /// Waits until all is written. Throws what stopped the writing, if anything did.
    void finish();

private:
    Mailbox<Record> waiting_;
    std::stop_source stop_;
    std::future<void> writing_;  // Last, since it waits for the thread that uses the others.
};

}  // namespace mantissa
