#pragma once

// Run-time SIMD dispatch: a plain loop is auto-vectorised once for each instruction set, and vectorized() picks the
// version to run.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace mantissa::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

enum class SimdLevel { Baseline, Avx2, Avx512 };

/// Returns the widest instruction set that the processor has. These three functions ask oneDNN (see onednn.cpp), so
/// ONEDNN_MAX_CPU_ISA limits our loops too, and setting it to AVX2 forces emulated bfloat16.
SimdLevel simdLevel();
bool hasNativeBfloat16();
bool hasAmx();

#ifdef __x86_64__

// Each of these copies the closure, so that the compiler knows that no store can change its captures. The copy is made
// here, where it goes into registers: a copy through memory would wait for every earlier store.
template <class Work>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"), gnu::flatten]] auto onAvx512(const Work& original) {
    const Work work = original;
    return work();
}

template <class Work>
[[gnu::target("avx2,fma,f16c"), gnu::flatten]] auto onAvx2(const Work& original) {
    const Work work = original;
    return work();
}

template <class Work>
[[gnu::noinline]] auto onBaseline(const Work& original) {
    const Work work = original;
    return work();
}

/// Calls `work`, inlined and compiled for the widest instruction set that the processor has.
template <class Work>
auto vectorized(const Work& work) {
    static const SimdLevel level = simdLevel();
    if (level == SimdLevel::Avx512) return onAvx512(work);
    return level == SimdLevel::Avx2 ? onAvx2(work) : onBaseline(work);
}

#else

template <class Work>
auto vectorized(const Work& work) {
    return work();
}

#endif

/// A loop whose iterations are independent, like `#pragma omp simd`. For use inside vectorized().
template <class Body>
void simdFor(int64_t count, Body body) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < count; ++i) body(i);
}

/// A fully unrolled copy, for use inside vectorized().
template <int64_t Count>
void copyFloats(const float* from, float* to) {
    constexpr int64_t kPiece = Count % 8 == 0 ? 8 : Count;
#pragma GCC unroll 8
    for (int64_t i = 0; i < Count; i += kPiece) std::memcpy(to + i, from + i, kPiece * sizeof(float));
}

/// The sum of term(i), for use inside vectorized().
template <class Sum, class Term>
Sum simdSum(int64_t count, Term term) {
    Sum sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; ++i) sum += term(i);
    return sum;
}

/// Calls body(i) for each i below `count`, in one SIMD loop on the calling thread.
template <class Body>
void forEach(int64_t count, const Body& body) {
    vectorized([count, &body] { simdFor(count, body); });
}

/// The address of the elements that a kernel will need next, for software prefetching. The default prefetches nothing.
struct PrefetchHint {
    const std::byte* start = nullptr;
    int64_t elementBytes = 0;
};
using PrefetchHints = std::array<PrefetchHint, 3>;

/// forEach() with software prefetching, for a compute-bound loop that would leave the memory bus idle. It prefetches as
/// many elements as it processes, a few at a time, since a burst of prefetches would stall the loop.
template <class Body>
void forEach(int64_t count, const PrefetchHints& hints, const Body& original) {
    vectorized([count, &hints, &original] {
        constexpr int64_t kPrefetchInterval = 128;
        const Body body = original;
        for (int64_t first = 0; first < count; first += kPrefetchInterval) {
            for (const auto& [start, elementBytes] : hints) {
                for (int64_t byte = 0; byte < kPrefetchInterval * elementBytes; byte += kCacheLineBytes)
                    __builtin_prefetch(start + first * elementBytes + byte, 0, 2);
            }
            simdFor(std::min(kPrefetchInterval, count - first), [=](int64_t i) { body(first + i); });
        }
    });
}

}  // namespace mantissa::cpu
