#pragma once

#include <barrier>
#include <thread>

#include "engine/distributed/process_group.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// Says where replicas run: in parallel on back ends of their own, in other processes, or both. With neither, they take
/// turns on one back end.
class ReplicaGroup {
public:
    /// `others` is empty, or has a back end for each of this process's replicas but the first.
    explicit ReplicaGroup(std::vector<std::unique_ptr<Backend>> others = {}, ProcessGroup* workers = nullptr);
    ReplicaGroup(const ReplicaGroup&) = delete;
    ReplicaGroup& operator=(const ReplicaGroup&) = delete;
    ~ReplicaGroup();

    /// Returns null for a process that trains alone.
    ProcessGroup* workers() const { return workers_; }
    size_t workerCount() const { return workers_ == nullptr ? 1 : workers_->count(); }
    size_t rank() const { return workers_ == nullptr ? 0 : workers_->rank(); }

    bool runsInParallel() const { return !others_.empty(); }
    /// Whether some replicas cannot read the memory of others, so that the host must bring each step's parts together.
    bool synchronizesOnHost() const { return workers_ != nullptr || onDevices_; }
    Backend& backendOf(size_t replica, Backend& first) const {
        return replica == 0 || others_.empty() ? first : *others_.at(replica - 1);
    }

    /// Tries to join the devices of all the replicas, each of which must have its own, so that they can sum gradients
    /// without the host. They stay apart if any lacks the library, or if a trial sum is wrong. Every worker must call
    /// it.
    void connectDevices(Backend& first);
    /// Returns null unless the devices are connected.
    Communicator* communicatorOf(size_t replica) const {
        return communicators_.empty() ? nullptr : communicators_.at(replica).get();
    }

    /// Calls `work` for each of this process's replicas, and throws the first thing that any of them throws.
    void forEach(size_t replicas, const std::function<void(size_t)>& work);

    /// Returns whether any worker passed true. Every worker must call it.
    bool any(bool own) const;
    /// Returns the values of all the workers, concatenated by rank. Every worker must call it.
    std::vector<double> gather(const std::vector<double>& own) const;

private:
    void runCatching(size_t replica);
    /// Runs `work` for every replica of every worker, and returns whether it held for all. An error counts as false.
    bool holdsForAll(const std::function<bool(size_t)>& work);

    std::vector<std::unique_ptr<Backend>> others_;
    std::vector<std::unique_ptr<Communicator>> communicators_;
    ProcessGroup* workers_;
    bool onDevices_;
    const std::function<void(size_t)>* work_ = nullptr;  // Null tells the threads to end.
    std::vector<std::exception_ptr> failures_;
    std::barrier<> barrier_;
    /// The threads are kept between calls, because each has OpenMP threads and scratch memory of its own.
    std::vector<std::jthread> threads_;
};

}  // namespace mantissa
