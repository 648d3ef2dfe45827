#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace mantissa::cpu {

/// Kernels number the slots below these as they like. These belong to the matrix products that they may call.
inline constexpr size_t kLineSlot = 6, kStripsSlot = 7, kPanelsSlot = 8, kSumsSlot = 9, kPartialSumsSlot = 10,
                        kAmxSlot = 11;

/// One of this thread's work areas. Its contents last until the slot is asked for again.
float* scratch(size_t slot, int64_t count);

/// Vectors that straddle two lines of the cache are slow, and threads must not write to one line.
template <class T>
struct LineAllocator {
    using value_type = T;  // NOLINT(readability-identifier-naming)
    static constexpr std::align_val_t kLine{64};

    LineAllocator() = default;
    template <class Other>
    explicit LineAllocator(const LineAllocator<Other>& /*other*/) {}

    T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kLine)); }
    void deallocate(T* values, size_t /*count*/) { ::operator delete(values, kLine); }
    bool operator==(const LineAllocator&) const = default;
};

template <class T>
using LineAligned = std::vector<T, LineAllocator<T>>;

}  // namespace mantissa::cpu
