#include "engine/distributed/replica_group.h"

#include <algorithm>
#include <atomic>

#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"

namespace mantissa {
namespace {

/// Sums each member's rank and a 1.
bool sumsRightly(Backend& backend, Communicator& communicator, int rank, int members) {
    const TensorType type{{2}};
    const std::unique_ptr<Buffer> buffer = backend.allocate(type.bytes());
    backend.compile({type},
                    std::array{Operation(Constant{{static_cast<double>(rank), 1}, 0})})(std::array{buffer->address()});
    communicator.allReduce(buffer->address(), type.size(), type.storage);
    const Array sums = download(type, *buffer);
    return sums.at(0) == members * (members - 1) / 2.0 && sums.at(1) == members;
}

}  // namespace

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

bool ReplicaGroup::holdsForAll(const std::function<bool(size_t)>& work) {
    std::atomic<bool> failed = false;
    try {
        forEach(others_.size() + 1, [&](size_t replica) {
            if (!work(replica)) failed = true;
        });
    } catch (const std::runtime_error&) {
        failed = true;
    }
    return !any(failed);
}

void ReplicaGroup::connectDevices(Backend& first) {
    const size_t own = others_.size() + 1;
    const auto members = static_cast<int>(own * workerCount());
    const auto rankOf = [&](size_t replica) { return static_cast<int>(rank() * own + replica); };
    std::vector<std::unique_ptr<Communicator>> made(own);
    std::string id;
    const auto make = [&](size_t i) {
        made[i] = backendOf(i, first).makeCommunicator();
        if (made[i] && rankOf(i) == 0) id = made[i]->makeGroupId();
        return made[i] != nullptr;
    };
    if (!holdsForAll(make)) return;
    if (workers_ != nullptr) id = workers_->gather(id).front();
    const auto join = [&](size_t i) {
        made[i]->join(id, rankOf(i), members);
        return true;
    };
    if (holdsForAll(join) &&
        holdsForAll([&](size_t i) { return sumsRightly(backendOf(i, first), *made[i], rankOf(i), members); }))
        communicators_ = std::move(made);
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
