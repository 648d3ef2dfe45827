#include "engine/backends/cpu/gemm/transpose.h"

#include <cstring>

#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

constexpr int64_t kSide = 8;
using Vector8 = float __attribute__((vector_size(kSide * sizeof(float))));

void transpose8x8(const float* const* rows, int64_t first, float* to, int64_t stride) {
    Vector8 input[kSide], pairs[kSide], fours[kSide];  // NOLINT(modernize-avoid-c-arrays)
    for (int64_t i = 0; i < kSide; ++i) std::memcpy(&input[i], rows[i] + first, sizeof(Vector8));
    for (int64_t i = 0; i < kSide; i += 2) {
        pairs[i] = __builtin_shufflevector(input[i], input[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = __builtin_shufflevector(input[i], input[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    for (int64_t i = 0; i < kSide; i += 2) {
        const int64_t from = i / 4 * 4 + i % 4 / 2;
        fours[i] = __builtin_shufflevector(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        fours[i + 1] = __builtin_shufflevector(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (int64_t i = 0; i < 4; ++i) {
        const Vector8 low = __builtin_shufflevector(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        const Vector8 high = __builtin_shufflevector(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
        std::memcpy(to + i * stride, &low, sizeof(Vector8));
        std::memcpy(to + (i + 4) * stride, &high, sizeof(Vector8));
    }
}

}  // namespace

void transposeRows(const float* const* rows, int64_t count, int64_t length, float* to, int64_t stride) {
    vectorized([=] {
        int64_t i = 0;
        for (; i + kSide <= length; i += kSide) {
            for (int64_t row = 0; row < count; row += kSide) transpose8x8(rows + row, i, to + i * stride + row, stride);
        }
        for (; i < length; ++i) {
            for (int64_t row = 0; row < count; ++row) to[i * stride + row] = rows[row][i];
        }
    });
}

}  // namespace mantissa::cpu
