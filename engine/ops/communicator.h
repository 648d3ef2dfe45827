#pragma once

#include <string>

#include "engine/ops/tensor.h"

namespace mantissa {

/// One device's end of a group of devices that sum tensors without the host, as an NCCL communicator is. It must not
/// outlive its back end. Every call throws if the library reports an error.
class Communicator {
public:
    virtual ~Communicator() = default;

    /// Returns the id of a new group. One member makes it, and hands it to the others.
    virtual std::string makeGroupId() = 0;
    /// Waits for all the members, each of which calls it from a thread of its own.
    virtual void join(const std::string& groupId, int rank, int members) = 0;
    /// Replaces floats or doubles by their sums over the members, all of which get the same bits. It follows the
    /// executables that have been called, and waits for the result.
    virtual void allReduce(std::byte* address, int64_t count, Storage storage) = 0;
};

}  // namespace mantissa
