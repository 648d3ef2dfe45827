#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace mantissa::cpu {

/// Scratch slots reserved for GEMM, which any kernel may call. Kernels use slots 0 to 5 as they like.
inline constexpr size_t kPackingTempSlot = 6, kPackedASlot = 7, kPackedBSlot = 8, kAccumulatorSlot = 9,
                        kPartialSumsSlot = 10, kAmxSlot = 11;

/// A thread-local buffer of at least `count` floats. Its contents last until this thread asks for the same slot again.
float* scratch(size_t slot, int64_t count);

/// Aligns to a cache line, since a vector that straddles two lines is slow, and to prevent false sharing.
template <class T>
struct CacheAlignedAllocator {
    using value_type = T;  // NOLINT(readability-identifier-naming)
    static constexpr std::align_val_t kAlignment{64};

    CacheAlignedAllocator() = default;
    template <class Other>
    explicit CacheAlignedAllocator(const CacheAlignedAllocator<Other>& /*other*/) {}

    T* allocate(size_t count) { return static_cast<T*>(::operator new(count * sizeof(T), kAlignment)); }
    void deallocate(T* values, size_t /*count*/) { ::operator delete(values, kAlignment); }
    bool operator==(const CacheAlignedAllocator&) const = default;
};

template <class T>
using CacheAlignedVector = std::vector<T, CacheAlignedAllocator<T>>;

}  // namespace mantissa::cpu
