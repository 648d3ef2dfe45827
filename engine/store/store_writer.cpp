#include "engine/store/store_writer.h"

namespace mantissa {

StoreWriter::StoreWriter(const Path& store, std::vector<int64_t> ids)
    : writing_(std::async(std::launch::async, [this, store, ids = std::move(ids)] {
          constexpr std::chrono::milliseconds kBetweenTransactions(200);
          Store connection(store, Store::Access::Existing);
          for (bool last = false; !last;) {
              last = stop_.stop_requested();
              const std::vector<Record> records = waiting_.drainAfter(kBetweenTransactions, stop_.get_token());
              if (!records.empty()) connection.append(ids, records);
          }
      })) {}

void StoreWriter::finish() {
    stop_.request_stop();
    writing_.get();
}

}  // namespace mantissa
