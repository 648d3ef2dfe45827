#pragma once

#include <cstdint>

namespace mantissa::cpu {

/// to[i * stride + line] = lines[line][i], for `count` lines of this length. `count` is a multiple of eight.
void transposeRows(const float* const* rows, int64_t count, int64_t length, float* to, int64_t stride);

}  // namespace mantissa::cpu
