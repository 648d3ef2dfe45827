#include "engine/distributed/replica_group.h"

#include <algorithm>

namespace mantissa {

ReplicaGroup::ReplicaGroup(std::vector<std::unique_ptr<Backend>> others, ProcessGroup* workers)
    : others_(std::move(others)),
      workers_(workers),
      onDevices_(!others_.empty() && others_.front()->info().asynchronous),
      failures_(others_.size() + 1),
      barrier_(std::ssize(failures_)) {
    for (size_t replica = 1; replica <= others_.size(); ++replica) {
        threads_.emplace_back([this, replica] {
            for (barrier_.arrive_and_wait(); work_ != nullptr; barrier_.arrive_and_wait()) {
                runCatching(replica);
                barrier_.arrive_and_wait();
            }
        });
    }
}

ReplicaGroup::~ReplicaGroup() {
    work_ = nullptr;
    barrier_.arrive_and_wait();
}

void ReplicaGroup::runCatching(size_t replica) {
    failures_[replica] = nullptr;
    try {
        (*work_)(replica);
    } catch (...) {
        failures_[replica] = std::current_exception();
    }
}

void ReplicaGroup::forEach(size_t replicas, const std::function<void(size_t)>& work) {
    if (others_.empty()) {
        for (size_t replica = 0; replica < replicas; ++replica) work(replica);
        return;
    }
    work_ = &work;
    barrier_.arrive_and_wait();
    runCatching(0);
    barrier_.arrive_and_wait();
    for (const std::exception_ptr& failure : failures_) {
        if (failure) std::rethrow_exception(failure);
    }
}

bool ReplicaGroup::any(bool own) const {
    if (workers_ == nullptr) return own;
    return !std::ranges::all_of(workers_->gather(own ? "yes" : ""), &std::string::empty);
}

std::vector<double> ReplicaGroup::gather(const std::vector<double>& own) const {
    if (workers_ == nullptr) return own;
    std::vector<double> all;
    for (const std::string& bytes :
         workers_->gather({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(double)})) {
        const size_t before = all.size();
        all.resize(before + bytes.size() / sizeof(double));
        std::ranges::copy(bytes, reinterpret_cast<char*>(all.data() + before));
    }
    return all;
}

}  // namespace mantissa
