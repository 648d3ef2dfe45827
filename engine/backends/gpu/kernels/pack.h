#pragma once

// A thread works on a pack of eight consecutive elements at a time, so that it moves at least 16 bytes with each load
// and store, and branches on a tensor's storage and rounding once for all of them.

#include <array>
#include <cstdint>

#include "engine/support/host_device.h"

namespace mantissa::gpu {

/// An element index. Every tensor's size fits in 32 bits, and a GPU divides 32-bit integers far faster than 64-bit
/// ones.
using Index = uint32_t;

inline constexpr Index kPackSize = 8;

MANTISSA_PORTABLE constexpr Index ceilDiv(Index count, Index size) {
    return (count + size - 1) / size;
}

/// Calls work(0) to work(Count - 1). An array stays in registers only if every loop over it is unrolled.
template <Index Count, bool Unrolls = true, class Work>
MANTISSA_INLINE void repeat(const Work& work) {
#ifdef __CUDA_ARCH__
#pragma unroll(Unrolls ? Count : 1)
#endif
    for (Index k = 0; k < Count; ++k) work(k);
}

/// Calls `work` for each lane of a pack. Arithmetic in double is not unrolled, as its code is large and rarely run.
template <class T, class Work>
MANTISSA_INLINE void forEachLane(const Work& work) {
    repeat<kPackSize, sizeof(T) <= sizeof(float)>(work);
}

/// The consecutive elements that a pack holds. It has fewer than kPackSize at the end of a row.
struct Span {
    Index first, count;

    /// Returns pack number `pack` of a row of `width` elements.
    MANTISSA_PORTABLE static Span ofPack(Index pack, Index width) {
        const Index start = pack * kPackSize;
        return {start, width - start < kPackSize ? width - start : kPackSize};
    }
    MANTISSA_PORTABLE Span operator+(Index offset) const { return {first + offset, count}; }
};

template <class T>
struct Pack {
    std::array<T, kPackSize> lanes;

    /// Returns the pack of valueAt(0), valueAt(1) and so on.
    template <class ValueAt>
    MANTISSA_INLINE static Pack of(const ValueAt& valueAt) {
        Pack pack{};
        forEachLane<T>([&](Index k) { pack[k] = valueAt(k); });
        return pack;
    }
    MANTISSA_INLINE static Pack filled(T value) {
        Pack pack{};
        repeat<kPackSize>([&](Index k) { pack[k] = value; });
        return pack;
    }

    MANTISSA_INLINE T& operator[](Index k) { return lanes[k]; }
    MANTISSA_INLINE const T& operator[](Index k) const { return lanes[k]; }
    MANTISSA_INLINE void operator+=(const Pack& other) {
        repeat<kPackSize>([&](Index k) { lanes[k] += other[k]; });
    }
};

/// Returns the sum of termAt(k) over the lanes that the span fills.
template <class TermAt>
MANTISSA_INLINE auto sumOverLanes(Span span, const TermAt& termAt) {
    decltype(termAt(0)) sum{};
    repeat<kPackSize>([&](Index k) {
        if (k < span.count) sum += termAt(k);
    });
    return sum;
}

/// The 16 bytes that one load or store instruction moves.
struct [[gnu::may_alias]] alignas(16) Vector {
    std::array<uint32_t, 4> words;

    MANTISSA_PORTABLE static bool fitsAt(const void* address) {
        return reinterpret_cast<uintptr_t>(address) % sizeof(Vector) == 0;
    }
};

}  // namespace mantissa::gpu
