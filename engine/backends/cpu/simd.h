#pragma once

// Plain loops, compiled once for each instruction set and chosen at run time.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace mantissa::cpu {

/// Of the cache.
inline constexpr int64_t kLineBytes = 64;

enum class VectorSet { Baseline, Avx2, Avx512 };

/// The widest that the processor has and ONEDNN_MAX_CPU_ISA allows.
VectorSet vectorSet();
bool hasNativeBfloat16();
bool hasAmx();

#ifdef __x86_64__

// The work is copied, so that the compiler knows that no store can change what it captured. That is done here, where
// the copy goes into registers: one through memory would wait for every store before it.
template <class Work>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c"), gnu::flatten]] auto onAvx512(const Work& given) {
    const Work work = given;
    return work();
}

template <class Work>
[[gnu::target("avx2,fma,f16c"), gnu::flatten]] auto onAvx2(const Work& given) {
    const Work work = given;
    return work();
}

template <class Work>
[[gnu::noinline]] auto onBaseline(const Work& given) {
    const Work work = given;
    return work();
}

template <class Work>
auto vectorised(const Work& work) {
    static const VectorSet set = vectorSet();
    if (set == VectorSet::Avx512) return onAvx512(work);
    return set == VectorSet::Avx2 ? onAvx2(work) : onBaseline(work);
}

#else

template <class Work>
auto vectorised(const Work& work) {
    return work();
}

#endif

/// A loop whose rounds are independent, for use inside vectorised().
template <class Body>
void eachLane(int64_t count, Body body) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < count; ++i) body(i);
}

/// A few moves with no loop around them, for use inside vectorised().
template <int64_t Count>
void copyFloats(const float* from, float* to) {
    constexpr int64_t kPiece = Count % 8 == 0 ? 8 : Count;
#pragma GCC unroll 8
    for (int64_t i = 0; i < Count; i += kPiece) std::memcpy(to + i, from + i, kPiece * sizeof(float));
}

/// The sum of term(i), for use inside vectorised().
template <class Sum, class Term>
Sum sumOfLanes(int64_t count, Term term) {
    Sum sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; ++i) sum += term(i);
    return sum;
}

template <class Body>
void forEach(int64_t count, const Body& body) {
    vectorised([count, &body] { eachLane(count, body); });
}

/// Elements that a kernel will want next.
struct Upcoming {
    const std::byte* start = nullptr;
    int64_t bytesEach = 0;
};
using Ahead = std::array<Upcoming, 3>;

/// For a loop that computes for long enough to leave the memory idle. It fetches as many upcoming elements as it works
/// on, a few at a time, since a burst would stall it.
template <class Body>
void forEach(int64_t count, const Ahead& ahead, const Body& given) {
    vectorised([count, &ahead, &given] {
        constexpr int64_t kBetweenFetches = 128;
        const Body body = given;
        for (int64_t first = 0; first < count; first += kBetweenFetches) {
            for (const auto& [start, bytesEach] : ahead) {
                for (int64_t byte = 0; byte < kBetweenFetches * bytesEach; byte += kLineBytes)
                    __builtin_prefetch(start + first * bytesEach + byte, 0, 2);
            }
            eachLane(std::min(kBetweenFetches, count - first), [=](int64_t i) { body(first + i); });
        }
    });
}

}  // namespace mantissa::cpu
