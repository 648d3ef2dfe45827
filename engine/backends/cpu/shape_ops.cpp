#include <utility>
#include "engine/backends/cpu/gemm/blocking.h"
#include "engine/backends/cpu/gemm/transpose.h"
#include "engine/backends/cpu/kernel_factory.h"

namespace mantissa::cpu {
namespace {

/// Transposes in tiles, so that both tensors are touched a cache line at a time. y is taken as [outer, length, inner],
/// where the middle one is the `axis` along which x is contiguous.
Executable tiledTranspose(const FloatAccessor& x, const FloatAccessor& y, const Shape& result,
                          const StridedView& source, size_t axis) {
    return [=, length = result[axis], inner = elementCount(result, axis + 1, result.size())](Addresses at) {
        constexpr int64_t kTileRows = 256, kTileColumns = 64, kSide = 8;
        const float* const in = x.read(at, {0, x.size()}, 0) + source.start;
        const int64_t tiles = ceilDiv(inner, kTileColumns);
        parallelFor(
            y.size() / length / inner * tiles, length * std::min(inner, kTileColumns), [&](int64_t, int64_t item) {
                const int64_t first = item / tiles * length * inner + item % tiles * kTileColumns,
                              width = std::min(kTileColumns, inner - item % tiles * kTileColumns);
                std::array<const float*, kTileColumns> columns{};
                for (int64_t i = 0; i < width;) {
                    const float* column = in + stridedOffset(first + i, result, source.strides);
                    for (const int64_t end = std::min(width, i + result.back() - (first + i) % result.back()); i < end;
                         ++i)
                        columns[i] = std::exchange(column, column + source.strides.back());
                }
                std::fill(columns.begin() + width, columns.end(), columns[0]);
                float* const tile = scratch(1, kTileRows * kTileColumns);
                forEachBlock({0, length}, kTileRows, [&](Range rows) {
                    transposeRows(columns.data(), ceilDiv(width, kSide) * kSide, rows.count, tile, kTileColumns);
                    for (int64_t row = 0; row < rows.count; ++row)
                        y.write(at, {first + (rows.first + row) * inner, width}, tile + row * kTileColumns);
                    for (const float*& column : columns) column += rows.count;
                });
            });
    };
}

/// Makes y [outer, length, inner] of x [outer, inner, length], where `inner` is short, as an image's channels are.
Executable interleave(const FloatAccessor& x, const FloatAccessor& y, int64_t length, int64_t inner) {
    return [=](Addresses at) {
        const int64_t blocks = ceilDiv(length, kBlock);
        parallelFor(y.size() / length / inner * blocks, std::min(length, kBlock) * inner, [&](int64_t, int64_t item) {
            const int64_t start = item / blocks * length * inner, first = item % blocks * kBlock,
                          count = std::min(kBlock, length - first);
            const Range range{start + first * inner, count * inner};
            float* const out = y.outputBuffer(at, range, 1);
            for (int64_t line = 0; line < inner; ++line) {
                const float* const in = x.read(at, {start + line * length + first, count}, 0);
                for (int64_t i = 0; i < count; ++i) out[i * inner + line] = in[i];
            }
            y.write(at, range, out);
        });
    };
}

}  // namespace

Executable KernelFactory::operator()(const Concat& op) const {
    std::vector<FloatAccessor> parts;
    parts.reserve(op.parts.size());
    for (const TensorId part : op.parts) parts.push_back(accessor(part));
    return [parts, y = accessor(op.y), rows = elementCount(shape(op.y), 0, op.axis)](Addresses at) {
        parallelFor(rows, y.size() / rows, [&](int64_t, int64_t row) {
            int64_t next = y.size() / rows * row;
            for (const FloatAccessor& part : parts) {
                const int64_t width = part.size() / rows;
                y.write(at, {next, width}, part.read(at, {row * width, width}, 0));
                next += width;
            }
        });
    };
}

Executable KernelFactory::operator()(const Slice& op) const {
    const Shape& whole = shape(op.x);
    const int64_t rows = elementCount(whole, 0, op.axis);
    const int64_t inner = elementCount(whole, op.axis + 1, whole.size());
    return [op, rows, inner, x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const int64_t width = y.size() / rows;
        parallelFor(rows, width, [&](int64_t, int64_t row) {
            const Range range{row * width, width};
            const float* const in =
                x.read(at, {x.size() / rows * row + op.start * inner, (width - inner) * op.step + inner}, 0);
            if (op.step == 1) return y.write(at, range, in);
            float* const out = y.outputBuffer(at, range, 1);
            for (int64_t i = 0; i < width; i += inner) std::copy_n(in + i * op.step, inner, out + i);
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Transpose& op) const {
    const StridedView source = transposedView(op, shape(op.x));
    const Shape& sizes = shape(op.y);
    for (size_t axis = 0; axis + 1 < sizes.size(); ++axis) {
        if (source.strides[axis] != 1 || sizes[axis] == 1) continue;
        // Axes that stay together, as the two of a convolution's window do, count as one.
        Shape result = sizes;
        for (size_t before = axis; before > 0 && source.strides[before - 1] == result[axis]; --before)
            result[axis] *= std::exchange(result[before - 1], 1);
        constexpr int64_t kSmallestTile = 8;
        if (std::min(result[axis], elementCount(result, axis + 1, result.size())) >= kSmallestTile)
            return tiledTranspose(accessor(op.x), accessor(op.y), result, source, axis);
        bool swapsLastTwo = axis + 2 == result.size() && source.start == 0 && source.strides.back() == result[axis];
        for (size_t outer = 0; outer < axis; ++outer)
            swapsLastTwo &=
                result[outer] == 1 || source.strides[outer] == elementCount(result, outer + 1, result.size());
        if (swapsLastTwo && result[axis] >= kSmallestTile)
            return interleave(accessor(op.x), accessor(op.y), result[axis], result.back());
    }
    return [start = source.start, strides = source.strides, result = shape(op.y), x = accessor(op.x),
            y = accessor(op.y)](Addresses at) {
        if (strides.back() == 1) {
            return parallelRanges(y.size(), result.back(), [&](int64_t, Range range) {
                y.write(at, range, x.read(at, {start + stridedOffset(range.first, result, strides), range.count}, 0));
            });
        }
        const float* const in = x.read(at, {0, x.size()}, 0) + start;
        parallelRanges(y.size(), result.back(), [&](int64_t, Range range) {
            const float* const line = in + stridedOffset(range.first, result, strides);
            float* const out = y.outputBuffer(at, range, 1);
            for (int64_t i = 0; i < range.count; ++i) out[i] = line[i * strides.back()];
            y.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
