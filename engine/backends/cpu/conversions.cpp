#include "engine/backends/cpu/conversions.h"

#include "engine/backends/cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mantissa::cpu {
namespace {

#ifdef __x86_64__

// Each converts as many whole vectors as there are, and returns the count of their elements.

[[gnu::target("avx2,f16c")]] int64_t widenVectors(const uint16_t* from, float* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8)
        _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
    return count / 8 * 8;
}

[[gnu::target("avx2,f16c")]] int64_t narrowVectors(const float* from, uint16_t* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
    }
    return count / 8 * 8;
}

[[gnu::target("avx2,f16c")]] int64_t roundVectors(const float* from, float* to, int64_t count) {
    for (int64_t i = 0; i + 8 <= count; i += 8) {
        _mm256_storeu_ps(to + i,
                         _mm256_cvtph_ps(_mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT)));
    }
    return count / 8 * 8;
}

#define MANTISSA_BY_F16C(convert) (vectorSet() == VectorSet::Baseline ? 0 : (convert))
#else
#define MANTISSA_BY_F16C(convert) 0
#endif

const FloatRounder& float16Rounder() {
    static const FloatRounder rounder(kFloat16);
    return rounder;
}

}  // namespace

void widen(Storage storage, const std::byte* from, float* to, int64_t count) {
    const auto* const stored = reinterpret_cast<const uint16_t*>(from);
    if (storage == Storage::Bfloat16) return forEach(count, [=](int64_t i) { to[i] = widenBfloat16(stored[i]); });
    for (int64_t i = MANTISSA_BY_F16C(widenVectors(stored, to, count)); i < count; ++i) to[i] = widenFloat16(stored[i]);
}

void narrow(Storage storage, const float* from, std::byte* to, int64_t count) {
    auto* const stored = reinterpret_cast<uint16_t*>(to);
    if (storage == Storage::Bfloat16) {
        // Not by the processor's own instruction, which flushes subnormals.
        return forEach(count,
                       [=](int64_t i) { stored[i] = static_cast<uint16_t>(nearestBfloat16Bits(from[i]) >> 16U); });
    }
    for (int64_t i = MANTISSA_BY_F16C(narrowVectors(from, stored, count)); i < count; ++i)
        stored[i] = packFloat16(float16Rounder().nearest(from[i]));
}

void roundToFloat16(const float* from, float* to, int64_t count) {
    const int64_t done = MANTISSA_BY_F16C(roundVectors(from, to, count));
    if (done == count) return;
    forEach(count - done,
            [=, rounder = float16Rounder()](int64_t i) { to[done + i] = rounder.nearest(from[done + i]); });
}

}  // namespace mantissa::cpu
