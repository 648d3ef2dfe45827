#include "engine/backends/cpu/half_conversions.h"

#include "engine/backends/cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mantissa::cpu {
namespace {

#ifdef __x86_64__

// Each of these converts whole vectors only, and returns how many elements it converted. The caller does the tail.

// These loops are aligned, since one that straddles two cache lines is a third slower.
[[gnu::target("avx2,f16c"), gnu::aligned(64)]] int64_t widenVectors(const uint16_t* from, float* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
    return count / 8 * 8;
}

[[gnu::target("avx2,f16c"), gnu::aligned(64)]] int64_t narrowVectors(const float* from, uint16_t* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
    return count / 8 * 8;
}

[[gnu::target("avx2,f16c"), gnu::aligned(64)]] int64_t roundVectors(const float* from, float* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8) {
        _mm256_storeu_ps(to + i,
                         _mm256_cvtph_ps(_mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT)));
    }
    return count / 8 * 8;
}

/// Stops before the first 32 values that include a NaN, or a subnormal, which the instruction would flush to zero.
[[gnu::target("avx512f,avx512dq,avx512bw,avx512bf16")]] int64_t narrowToBfloat16(const float* from, uint16_t* to,
                                                                                 int64_t count) {
    constexpr int kSubnormalOrNan = 0xA1;
    int64_t i = 0;
    for (; i + 32 <= count; i += 32) {
        const __m512 low = _mm512_loadu_ps(from + i), high = _mm512_loadu_ps(from + i + 16);
        if (_mm512_kortestz(_mm512_fpclass_ps_mask(low, kSubnormalOrNan),
                            _mm512_fpclass_ps_mask(high, kSubnormalOrNan)) == 0)
            break;
        _mm512_storeu_si512(to + i, reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low)));
    }
    return i;
}

#define MANTISSA_IF_F16C(convert) (simdLevel() == SimdLevel::Baseline ? 0 : (convert))
#else
#define MANTISSA_IF_F16C(convert) 0
#endif

const FloatRounder& float16Rounder() {
    static const FloatRounder rounder(kFloat16);
    return rounder;
}

}  // namespace

void widen(Storage storage, const std::byte* from, float* to, int64_t count) {
    const auto* const stored = reinterpret_cast<const uint16_t*>(from);
    if (storage == Storage::Bfloat16) return forEach(count, [=](int64_t i) { to[i] = widenBfloat16(stored[i]); });
    for (int64_t i = MANTISSA_IF_F16C(widenVectors(stored, to, count)); i < count; ++i) to[i] = widenFloat16(stored[i]);
}

void narrow(Storage storage, const float* from, std::byte* to, int64_t count) {
    auto* const stored = reinterpret_cast<uint16_t*>(to);
    if (storage == Storage::Bfloat16) {
        int64_t done = 0;
#ifdef __x86_64__
        static const bool isNative = hasNativeBfloat16();
        if (isNative) done = narrowToBfloat16(from, stored, count);
#endif
        if (done == count) return;
        return forEach(count - done, [to = stored + done, rest = from + done](int64_t i) {
            to[i] = static_cast<uint16_t>(nearestBfloat16Bits(rest[i]) >> 16U);
        });
    }
    for (int64_t i = MANTISSA_IF_F16C(narrowVectors(from, stored, count)); i < count; ++i)
        stored[i] = packFloat16(float16Rounder().nearest(from[i]));
}

void roundToFloat16(const float* from, float* to, int64_t count) {
    const int64_t done = MANTISSA_IF_F16C(roundVectors(from, to, count));
    if (done == count) return;
    forEach(count - done,
            [=, rounder = float16Rounder()](int64_t i) { to[done + i] = rounder.nearest(from[done + i]); });
}

}  // namespace mantissa::cpu
