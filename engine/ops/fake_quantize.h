#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/numerics/quantization.h"
#include "engine/numerics/random.h"
#include "engine/ops/shape.h"

namespace mantissa {

/// The groups that share a scale, in a tensor that is seen as matrices in row-major order. The tiles at the bottom and
/// the right of a matrix may be smaller.
struct ScaleTiles {
    int64_t matrices, rows, columns, tileRows, tileColumns;

    /// `shape` is [outer, length, inner], where the product sums over the middle axis.
    static ScaleTiles of(const Shape& shape, const Quantization& quantization);

    int64_t down() const { return (rows + tileRows - 1) / tileRows; }
    int64_t across() const { return (columns + tileColumns - 1) / tileColumns; }
    int64_t count() const { return matrices * down() * across(); }

    auto operator<=>(const ScaleTiles&) const = default;
};

struct FakeQuantizeOptions {
    /// If set, it stands in for the tensor's own amax.
    std::optional<float> tensorAmax{};
    RandomKey key{};
    /// See Quantize for these two.
    bool undoesHadamard = true, omitsTensorScale = false;
};

struct FakeQuantized {
    std::vector<float> values{};
    std::vector<float> scales{};  // What an element of each tile is multiplied by.
    float tensorScale = 1;
    /// These count finite values, after any Hadamard transform.
    int64_t nonZero = 0, flushed = 0, saturated = 0;
};

/// Quantizes x [outer, length, inner] with scales, and dequantizes it again, in plain loops. The back ends must give
/// the same bits.
FakeQuantized fakeQuantize(std::vector<float> x, const Shape& shape, const Quantization& quantization,
                           const FakeQuantizeOptions& options = {});

/// Transforms x [outer, length, inner] along its middle axis. What is left over after the last 16 stays as it is.
void applyHadamard(std::span<float> x, const Shape& shape, bool isInverse);

/// Returns the largest finite magnitude.
float finiteAmaxOf(std::span<const float> x);

}  // namespace mantissa
