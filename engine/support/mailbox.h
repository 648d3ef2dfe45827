#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

namespace mantissa {

/// A thread-safe queue. Posting neither waits for the reader nor wakes it: the reader drains the queue on a timer.
template <class Item>
class Mailbox {
public:
    void post(Item item) {
        const std::lock_guard lock(mutex_);
        waiting_.push_back(std::move(item));
    }

    /// Removes the unread items for which `isOutdated` returns true.
    template <class Test>
    void dropIf(const Test& isOutdated) {
        const std::lock_guard lock(mutex_);
        std::erase_if(waiting_, isOutdated);
    }

    std::vector<Item> drain() {
        const std::lock_guard lock(mutex_);
        return std::exchange(waiting_, {});
    }

    /// Waits for `delay`, or until a stop is requested, and then drains the queue.
    std::vector<Item> drainAfter(std::chrono::milliseconds delay, const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        std::condition_variable_any().wait_for(lock, stop, delay, [] { return false; });
        return std::exchange(waiting_, {});
    }

private:
    std::mutex mutex_;
    std::vector<Item> waiting_;
};

}  // namespace mantissa
