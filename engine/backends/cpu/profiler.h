#pragma once

#include <map>

#include "engine/ops/backend.h"
#include "engine/support/timing.h"

namespace mantissa::cpu {

/// Records the median time of each kind and size of kernel if MANTISSA_PROFILE is set, and prints a table to stderr
/// when destroyed.
class Profiler {
public:
    Profiler();
    Profiler(const Profiler&) = delete;
    Profiler& operator=(const Profiler&) = delete;
    ~Profiler();

    /// Wraps `kernel` in a timer, or returns it unchanged if profiling is off.
    Executable timed(Executable kernel, std::span<const Operation> operations, const std::vector<TensorType>& tensors);

private:
    struct Total {
        RunningMedian milliseconds;
        int64_t calls = 0;
    };

    bool enabled_;
    std::map<std::string, Total> totals_;
};

}  // namespace mantissa::cpu
