#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/fake_quantize.h"
#include "engine/ops/math/hadamard.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::gpu {

MANTISSA_INLINE MaxAccumulator<float> finiteMagnitude(float x) {
    return {std::bit_cast<float>(math::finiteMagnitudeBits(x))};
}

/// The largest finite magnitude in x. Each index is a pack.
struct FiniteAmaxKernel {
    using Sum = MaxAccumulator<float>;

    Index size;
    In x;
    float* amax;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange packs) const {
        Sum largest{0};
        PackRange{packs, size}.forEach([&](Span span) {
            const Pack<float> values = x.load<float>(span);
            largest += sumOverLanes(span, [&](Index k) { return finiteMagnitude(values[k]); });
        });
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& largest) const { *amax = largest.value; }
};

/// Transforms x [outer, length, inner] along its middle axis into y, which may be x. Each index is a group of 16, or
/// what is left over after them, which is only copied.
struct HadamardKernel {
    Index length, inner;
    bool isInverse;
    In x;
    Destination y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const Index size = math::kHadamardSize, groups = ceilDiv(length, size);
        for (const Index item : indices) {
            const Index start = item / inner % groups * size;
            const Index first = (item / inner / groups * length + start) * inner + item % inner;
            const auto load = [&](Index i) { return x.get<float>(first + i * inner); };
            const auto store = [&](Index i, float value) { y.put(first + i * inner, value); };
            if (start + size > length) {
                for (Index i = 0; start + i < length; ++i) store(i, load(i));
            } else {
                isInverse ? math::hadamardTransform<true>(load, store) : math::hadamardTransform<false>(load, store);
            }
        }
    }
};

/// ScaleTiles, in a GPU's indices.
struct TileLayout {
    Index rows, columns, tileRows, tileColumns, down, across;

    static TileLayout of(const ScaleTiles& tiles) {
        const auto index = [](int64_t size) { return static_cast<Index>(size); };
        return {index(tiles.rows),        index(tiles.columns), index(tiles.tileRows),
                index(tiles.tileColumns), index(tiles.down()),  index(tiles.across())};
    }
};

/// Finds the scale of each tile. Each index is an element of one.
struct TileScaleKernel {
    using Sum = MaxAccumulator<float>;

    math::Quantizer quantizer;
    TileLayout tiles;
    const float* tensorAmax;  // Null if the scales do not use it.
    In x;
    math::Scale* scales;

    MANTISSA_PORTABLE Sum operator()(Index tile, IndexRange elements) const {
        const Index band = tile / tiles.across, top = band % tiles.down * tiles.tileRows,
                    left = tile % tiles.across * tiles.tileColumns;
        Sum largest{0};
        for (const Index element : elements) {
            const Index row = top + element / tiles.tileColumns, column = left + element % tiles.tileColumns;
            if (row < tiles.rows && column < tiles.columns)
                largest +=
                    finiteMagnitude(x.get<float>((band / tiles.down * tiles.rows + row) * tiles.columns + column));
        }
        return largest;
    }
    MANTISSA_PORTABLE void finish(Index tile, const Sum& largest) const {
        math::Quantizer local = quantizer;
        if (tensorAmax != nullptr) local.setTensorAmax(*tensorAmax);
        scales[tile] = local.scale(largest.value);
    }
};

/// Quantizes and dequantizes each element with the scale of its tile.
struct QuantizeKernel {
    Quantize op;
    math::Quantizer quantizer;
    TileLayout tiles;
    const StepScalars* scalars;  // Null without stochastic rounding.
    const float* tensorAmax;
    const math::Scale* scales;  // Null if the whole tensor has one.
    In x;
    Out y, tensorScale;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        math::Quantizer local = quantizer;
        if (tensorAmax != nullptr) local.setTensorAmax(*tensorAmax);
        if (tensorScale.exists() && at.elements.first == 0) tensorScale.set(0, local.tensorScale());
        const math::Scale shared = scales == nullptr ? local.scale(*tensorAmax) : math::Scale{};
        const Index firstTile =
            (at.row / tiles.rows * tiles.down + at.row % tiles.rows / tiles.tileRows) * tiles.across;
        const RandomKey key = scalars == nullptr ? op.key : op.stepKey(*scalars);
        const Pack<float> values = x.load<float>(at.elements);
        y.set(at.elements, Pack<float>::of([&](Index k) {
                  const Index column = at.columns.first + (k < at.columns.count ? k : 0);
                  const math::Scale scale = scales == nullptr ? shared : scales[firstTile + column / tiles.tileColumns];
                  return local.quantized(values[k], scale, math::roundingNoise(key, at.elements.first + k));
              }));
    }
};

}  // namespace mantissa::gpu
