#pragma once

#include "engine/io/disk.h"

namespace mantissa {

struct ChildLimits {
    unsigned cpuSeconds;
    /// The address space that the child may use beyond what this process already has.
    size_t extraBytes;
};

/// Runs `work` in a forked process, where it can crash, loop or allocate without harm, and pipes what it writes to
/// `use`. The stream ends early if the child dies. The child has only the calling thread, so `work` must take no lock
/// that another thread may hold, apart from the allocator's.
void runInChild(const ChildLimits& limits, const std::function<void(const WriteBytes&)>& work,
                const std::function<void(const ReadBytes&)>& use);

}  // namespace mantissa
