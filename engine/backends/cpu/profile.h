#pragma once

#include <map>

#include "engine/ops/backend.h"
#include "engine/support/timing.h"

namespace mantissa::cpu {

/// The median time in each kind and size of kernel. If MANTISSA_PROFILE is set, it is printed when the profile ends.
class Profile {
public:
    Profile();
    Profile(const Profile&) = delete;
    Profile& operator=(const Profile&) = delete;
    ~Profile();

    /// `kernel` itself, unless a profile is wanted.
    Executable timed(Executable kernel, std::span<const Operation> operations, const std::vector<TensorType>& tensors);

private:
    struct Total {
        RunningMedian milliseconds;
        int64_t calls = 0;
    };

    bool wanted_;
    std::map<std::string, Total> totals_;
};

}  // namespace mantissa::cpu
