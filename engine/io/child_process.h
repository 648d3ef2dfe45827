#pragma once

#include "engine/io/disk.h"

namespace mantissa {

struct ChildLimits {
    unsigned cpuSeconds;
    size_t extraBytes;  // Of address space, beyond what this process has.
};

/// Runs `work` in a copy of this process, where it can crash, loop or allocate without harm, and hands what it writes
/// to `use`. That stream ends early if the child dies. The copy has only the calling thread, so `work` must need no
/// lock that another may hold, apart from the allocator's.
void runInChild(const ChildLimits& limits, const std::function<void(const WriteBytes&)>& work,
                const std::function<void(const ReadBytes&)>& use);

}  // namespace mantissa
