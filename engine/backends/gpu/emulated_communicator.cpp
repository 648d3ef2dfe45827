#include "engine/backends/gpu/emulated_communicator.h"

#include <atomic>
#include <barrier>
#include <mutex>

namespace mantissa::gpu {
namespace {

struct EmulatedGroup {
    explicit EmulatedGroup(int members) : addresses(members), barrier(members) {}

    std::vector<std::byte*> addresses;  // By rank.
    std::barrier<> barrier;
};

class EmulatedCommunicator final : public Communicator {
public:
    explicit EmulatedCommunicator(Device& device) : device_(device) {}

    std::string makeGroupId() override {
        static std::atomic<int> made = 0;
        return std::to_string(++made);
    }

    void join(const std::string& groupId, int rank, int members) override {
        static std::mutex mutex;
        static std::map<std::string, std::weak_ptr<EmulatedGroup>> groups;
        {
            const std::lock_guard lock(mutex);
            group_ = groups[groupId].lock();
            if (!group_) groups[groupId] = group_ = std::make_shared<EmulatedGroup>(members);
        }
        rank_ = rank;
        group_->barrier.arrive_and_wait();
    }

    void allReduce(std::byte* address, int64_t count, Storage storage) override {
        device_.synchronizeEvent(device_.recordEvent(Device::StreamId::Compute));
        group_->addresses.at(rank_) = address;
        group_->barrier.arrive_and_wait();
        for (Index i = 0; rank_ == 0 && i < count; ++i) {
            double sum = 0;
            for (const std::byte* other : group_->addresses) sum += In{other, storage}.get<double>(i);
            for (std::byte* other : group_->addresses) Destination{other, storage}.put(i, sum);
        }
        group_->barrier.arrive_and_wait();
    }

private:
    Device& device_;
    std::shared_ptr<EmulatedGroup> group_;
    int rank_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> makeEmulatedCommunicator(Device& device) {
    return std::make_unique<EmulatedCommunicator>(device);
}

}  // namespace mantissa::gpu
