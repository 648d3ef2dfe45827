#include "engine/ops/fake_quantize.h"

#include <algorithm>

#include "engine/ops/math/hadamard.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa {
namespace {

/// Calls visit(first, rows) for each row of tiles, with the index of its first element.
template <class Visit>
void forEachTileBand(const ScaleTiles& tiles, const Visit& visit) {
    for (int64_t band = 0; band < tiles.matrices * tiles.down(); ++band) {
        const int64_t top = band % tiles.down() * tiles.tileRows;
        visit((band / tiles.down() * tiles.rows + top) * tiles.columns, std::min(tiles.tileRows, tiles.rows - top));
    }
}

std::vector<float> amaxOfEachTile(std::span<const float> x, const ScaleTiles& tiles) {
    std::vector<float> amaxes, ofColumns(tiles.columns);
    forEachTileBand(tiles, [&](int64_t first, int64_t rows) {
        std::ranges::fill(ofColumns, 0);
        for (int64_t row = 0; row < rows; ++row) {
            std::ranges::transform(ofColumns, x.subspan(first + row * tiles.columns), ofColumns.begin(),
                                   [](float amax, float value) {
                                       return std::max(amax, std::bit_cast<float>(math::finiteMagnitudeBits(value)));
                                   });
        }
        for (int64_t column = 0; column < tiles.columns; column += tiles.tileColumns)
            amaxes.push_back(finiteAmaxOf(
                std::span(ofColumns).subspan(column, std::min(tiles.tileColumns, tiles.columns - column))));
    });
    return amaxes;
}

/// Quantizes one row in place, whose first element has the index `first`, and adds to the counts.
template <RoundingMode Mode>
void quantizeRow(const math::Quantizer quantizer, std::span<const math::Scale> scales, RandomKey key, int64_t first,
                 FakeQuantized& result) {
    float* const x = &result.values[first];
    int32_t nonZero = 0, flushed = 0, saturated = 0;
    for (size_t i = 0; i < scales.size(); ++i) {
        const float given = x[i];
        const float element = quantizer.element<Mode>(
            given, scales[i].encode, math::roundingNoise(key, static_cast<uint32_t>(first) + static_cast<uint32_t>(i)));
        const float value = math::Quantizer::dequantized(given, element, scales[i].decode, quantizer.dividesByScale());
        const int32_t counts = math::finiteMagnitudeBits(given) != 0 ? 1 : 0;
        nonZero += counts;
        flushed += counts & (value == 0 ? 1 : 0);
        saturated += counts & (quantizer.saturates(given, scales[i]) && value != 0 ? 1 : 0);
        x[i] = value;
    }
    result.nonZero += nonZero;
    result.flushed += flushed;
    result.saturated += saturated;
}

}  // namespace

ScaleTiles ScaleTiles::of(const Shape& shape, const Quantization& quantization) {
    using enum Quantization::Granularity;
    if (quantization.granularity == Tensor) return {1, 1, elementCount(shape), 1, elementCount(shape)};
    const bool isBlock = quantization.granularity == Block;
    const int64_t along = isBlock ? std::min<int64_t>(quantization.blockLength, shape[1]) : shape[1];
    const int64_t across = isBlock ? quantization.blockRows : 1;
    if (shape[2] == 1) return {1, shape[0], shape[1], std::min(across, shape[0]), along};
    return {shape[0], shape[1], shape[2], along, std::min(across, shape[2])};
}

float finiteAmaxOf(std::span<const float> x) {
    int32_t amax = 0;
    for (const float value : x) amax = std::max(amax, math::finiteMagnitudeBits(value));
    return std::bit_cast<float>(amax);
}

void applyHadamard(std::span<float> x, const Shape& shape, bool isInverse) {
    const int64_t length = shape[1], inner = shape[2];
    for (int64_t outer = 0; outer < shape[0]; ++outer) {
        for (int64_t start = 0; start + math::kHadamardSize <= length; start += math::kHadamardSize) {
            for (int64_t column = 0; column < inner; ++column) {
                float* const group = &x[(outer * length + start) * inner + column];
                const auto load = [&](int i) { return group[i * inner]; };
                const auto store = [&](int i, float value) { group[i * inner] = value; };
                isInverse ? math::hadamardTransform<true>(load, store) : math::hadamardTransform<false>(load, store);
            }
        }
    }
}

FakeQuantized fakeQuantize(std::vector<float> x, const Shape& shape, const Quantization& quantization,
                           const FakeQuantizeOptions& options) {
    if (quantization.hadamard) applyHadamard(x, shape, false);
    const ScaleTiles tiles = ScaleTiles::of(shape, quantization);
    std::vector<float> amaxes = amaxOfEachTile(x, tiles);
    const float tensorAmax = options.tensorAmax.value_or(finiteAmaxOf(amaxes));
    if (quantization.granularity == Quantization::Granularity::Tensor) amaxes.front() = tensorAmax;
    math::Quantizer quantizer(quantization, options.omitsTensorScale);
    quantizer.setTensorAmax(tensorAmax);

    using enum RoundingMode;
    const auto quantize = quantization.rounding == Nearest      ? quantizeRow<Nearest>
                          : quantization.rounding == Stochastic ? quantizeRow<Stochastic>
                                                                : quantizeRow<TowardZero>;
    FakeQuantized result{.values = std::move(x), .tensorScale = quantizer.tensorScale()};
    std::vector<math::Scale> ofColumns(tiles.columns);
    forEachTileBand(tiles, [&](int64_t first, int64_t rows) {
        for (int64_t column = 0; column < tiles.columns; column += tiles.tileColumns) {
            const math::Scale scale = quantizer.scale(amaxes[result.scales.size()]);
            result.scales.push_back(quantizer.dividesByScale() ? 1 / scale.decode : scale.decode);
            std::fill_n(&ofColumns[column], std::min(tiles.tileColumns, tiles.columns - column), scale);
        }
        for (int64_t row = 0; row < rows; ++row)
            quantize(quantizer, ofColumns, options.key, first + row * tiles.columns, result);
    });
    if (quantization.hadamard && options.undoesHadamard) applyHadamard(result.values, shape, true);
    return result;
}

}  // namespace mantissa
