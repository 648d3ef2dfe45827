#pragma once

// SIMD intrinsics behind one interface, with a struct for each instruction set (ISA). They serve the few loops that
// keep accumulators in registers, which the auto-vectoriser would not do. Vectors are passed by reference, since such a
// loop is compiled for no particular ISA until run() inlines it.

#include "engine/backends/cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mantissa::cpu {

/// SSE2, or whatever the compiler's generic vectors become. In every ISA, `kVectors` is the width of a GEMM micro-tile
/// in vectors, and load() and store() touch only the first `lanes` lanes.
struct Portable {
    using Vector = float __attribute__((vector_size(16)));
    static constexpr int64_t kVectors = 2;
    static constexpr bool kUsesBfloat16Pairs = false;

    static void load(Vector& to, const float* from, int64_t lanes) {
        to = Vector{};
        std::memcpy(&to, from, lanes * sizeof(float));
    }
    static void store(const Vector& from, float* to, int64_t lanes) { std::memcpy(to, &from, lanes * sizeof(float)); }
    static void broadcast(Vector& to, const float* word) { to = Vector{*word, *word, *word, *word}; }
    static void multiplyAdd(Vector& sum, const Vector& a, const Vector& b) { sum += a * b; }

    template <class Work>
    [[gnu::flatten]] static void run(Work work) {
        work();
    }
};

#ifdef __x86_64__

struct Avx2 {
    using Vector = __m256;
    static constexpr int64_t kVectors = 2;
    static constexpr bool kUsesBfloat16Pairs = false;

    [[gnu::target("avx2")]] static __m256i maskOf(int64_t lanes) {
        return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(lanes)),
                                  _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
    [[gnu::target("avx2")]] static void load(Vector& to, const float* from, int64_t lanes) {
        to = lanes == 8 ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, maskOf(lanes));
    }
    [[gnu::target("avx2")]] static void store(const Vector& from, float* to, int64_t lanes) {
        lanes == 8 ? _mm256_storeu_ps(to, from) : _mm256_maskstore_ps(to, maskOf(lanes), from);
    }
    [[gnu::target("avx2")]] static void broadcast(Vector& to, const float* word) { to = _mm256_set1_ps(*word); }
    [[gnu::target("avx2,fma")]] static void multiplyAdd(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm256_fmadd_ps(a, b, sum);
    }

    template <class Work>
    [[gnu::target("avx2,fma"), gnu::flatten]] static void run(Work work) {
        work();
    }
};

struct Avx512 {
    using Vector = __m512;
    static constexpr int64_t kVectors = 4;
    static constexpr bool kUsesBfloat16Pairs = false;

    static __mmask16 maskOf(int64_t lanes) { return static_cast<__mmask16>((1U << static_cast<unsigned>(lanes)) - 1); }
    [[gnu::target("avx512f")]] static void load(Vector& to, const float* from, int64_t lanes) {
        to = lanes == 16 ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(maskOf(lanes), from);
    }
    [[gnu::target("avx512f")]] static void store(const Vector& from, float* to, int64_t lanes) {
        lanes == 16 ? _mm512_storeu_ps(to, from) : _mm512_mask_storeu_ps(to, maskOf(lanes), from);
    }
    [[gnu::target("avx512f")]] static void broadcast(Vector& to, const float* word) { to = _mm512_set1_ps(*word); }
    [[gnu::target("avx512f")]] static void multiplyAdd(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm512_fmadd_ps(a, b, sum);
    }

    template <class Work>
    [[gnu::target("avx512f"), gnu::flatten]] static void run(Work work) {
        work();
    }
};

/// AVX-512 BF16: each lane of an operand holds two bfloat16 values, and multiplyAdd() adds their dot product.
struct Avx512Bfloat16 : Avx512 {
    static constexpr bool kUsesBfloat16Pairs = true;

    [[gnu::target("avx512f,avx512bf16")]] static void multiplyAdd(Vector& sum, const Vector& a, const Vector& b) {
        sum = _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
    }

    template <class Work>
    [[gnu::target("avx512f,avx512bf16"), gnu::flatten]] static void run(Work work) {
        work();
    }
};

#endif

/// Calls work(isa) with the widest of these instruction sets that the processor has.
template <class Work>
void dispatchIsa(const Work& work) {
#ifdef __x86_64__
    if (simdLevel() == SimdLevel::Avx512) return Avx512::run([&work] { work(Avx512()); });
    if (simdLevel() == SimdLevel::Avx2) return Avx2::run([&work] { work(Avx2()); });
#endif
    Portable::run([&work] { work(Portable()); });
}

}  // namespace mantissa::cpu
