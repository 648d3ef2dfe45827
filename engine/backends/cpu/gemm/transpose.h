#pragma once

#include <cstdint>

namespace mantissa::cpu {

/// Sets to[i * stride + row] = rows[row][i], for `count` rows of `length` floats. `count` must be a multiple of eight.
void transposeRows(const float* const* rows, int64_t count, int64_t length, float* to, int64_t stride);

}  // namespace mantissa::cpu
