// Fake quantization, one cache-sized panel of the tensor at a time. Each stage is a plain loop over the panel: the
// Hadamard transform, the amaxes, the scales, and the rounding.

#include <numeric>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"
#include "engine/backends/cpu/tensor_views.h"
#include "engine/ops/fake_quantize.h"
#include "engine/ops/math/hadamard.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::cpu {
namespace {

constexpr size_t kPanelSlot = 0, kAmaxSlot = 1, kTileScaleSlot = 2, kElementScaleSlot = 3, kNoiseSlot = 4;

/// Some rows of a matrix, or the same columns of each.
struct Panel {
    int64_t first, rows, columns;
    int64_t column = 0, matrix = 0;  // Where it lies.

    int64_t size() const { return rows * columns; }
};

/// The two parts of many scales, in an array each.
struct ScaleArrays {
    float *encode, *decode;

    static ScaleArrays inScratch(size_t slot, int64_t count) {
        float* const both = scratch(slot, 2 * count);
        return {both, both + count};
    }
    ScaleArrays operator+(int64_t offset) const { return {encode + offset, decode + offset}; }
};

/// For use inside vectorized().
float finiteAmax(const float* values, int64_t count) {
    int32_t amax = 0;
    // GCC would unroll a block of 16 completely, and then not vectorise it.
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) amax = std::max(amax, math::finiteMagnitudeBits(values[i]));
    return std::bit_cast<float>(amax);
}

/// Raises each of `amax` to the largest finite magnitude in its column. For use inside vectorized().
void raiseToColumnAmax(const float* values, int64_t rows, int64_t columns, float* amax) {
    const auto raise = [=]<int Rows>(const float* first) {
        simdFor(columns, [=](int64_t c) {
            auto largest = std::bit_cast<int32_t>(amax[c]);
            for (int row = 0; row < Rows; ++row)
                largest = std::max(largest, math::finiteMagnitudeBits(first[row * columns + c]));
            amax[c] = std::bit_cast<float>(largest);
        });
    };
    int64_t row = 0;
    for (; row + 8 <= rows; row += 8) raise.operator()<8>(values + row * columns);
    for (; row < rows; ++row) raise.operator()<1>(values + row * columns);
}

/// Calls visit(index, first, size) for each block of each row, and returns their number. With a constant size, the
/// compiler unrolls a block into a few whole vectors. For use inside vectorized().
template <class Visit>
int64_t forEachRowBlock(const Panel& panel, int64_t block, const Visit& visit) {
    int64_t index = 0;
    for (int64_t row = 0; row < panel.size(); row += panel.columns) {
        for (int64_t first = row; first < row + panel.columns; first += block, ++index) {
            const int64_t size = std::min(block, row + panel.columns - first);
            size == 32   ? visit(index, first, 32)
            : size == 16 ? visit(index, first, 16)
            : size == 24 ? visit(index, first, 24)
            : size == 8  ? visit(index, first, 8)
                         : visit(index, first, size);
        }
    }
    return index;
}

/// Transforms a panel whose rows lie `stride` apart, in place.
template <bool IsInverse>
void transformPanel(float* values, const Panel& panel, int64_t stride, bool downColumns) {
    constexpr int64_t kSize = math::kHadamardSize;
    vectorized([=] {
        const auto transform = [](float* group, int64_t step) {
            math::hadamardTransform<IsInverse>([=](int i) { return group[i * step]; },
                                               [=](int i, float value) { group[i * step] = value; });
        };
        for (int64_t row = 0; downColumns && row + kSize <= panel.rows; row += kSize)
            simdFor(panel.columns, [=](int64_t c) { transform(values + row * stride + c, stride); });
        for (int64_t row = 0; !downColumns && row < panel.rows; ++row)
            simdFor(panel.columns / kSize, [=](int64_t group) { transform(values + row * stride + group * kSize, 1); });
    });
}

/// The first half of the transform down a panel's columns, which mixes each four rows. It reads rows that lie `stride`
/// apart. In halves, the values fit the registers.
void mixNeighbouringRows(Bfloat16View from, int64_t stride, const Panel& panel, float* to) {
    vectorized([=, columns = panel.columns] {
        for (int64_t row = 0; row < panel.rows; row += 4) {
            const auto factor = [row](int i) {
                return math::hadamardFactor(static_cast<int>(row % math::kHadamardSize) + i);
            };
            simdFor(columns, [=, factors = std::array{factor(0), factor(1), factor(2), factor(3)}](int64_t c) {
                const auto given = [&](int i) { return from[(row + i) * stride + c] * factors[i]; };
                const std::array<float, 4> mixed = math::hadamardOfFour(given(0), given(1), given(2), given(3));
                for (int i = 0; i < 4; ++i) to[(row + i) * columns + c] = mixed[i];
            });
        }
    });
}

/// The second half, which mixes rows that lie four apart.
void mixDistantRows(float* values, const Panel& panel) {
    vectorized([=, quarter = 4 * panel.columns] {
        for (float* group = values; group < values + panel.size(); group += 4 * quarter) {
            simdFor(quarter, [=](int64_t c) {
                const std::array<float, 4> mixed =
                    math::hadamardOfFour(group[c], group[quarter + c], group[2 * quarter + c], group[3 * quarter + c]);
                for (int i = 0; i < 4; ++i) group[i * quarter + c] = mixed[i];
            });
        }
    });
}

/// Returns the largest magnitude that mixDistantRows() would give, finite or not. Of p + q and p - q, that is |p| +
/// |q|.
float amaxOfDistantRows(const float* values, const Panel& panel) {
    return vectorized([=, quarter = 4 * panel.columns] {
        const auto larger = [](float p, float q) { return std::bit_cast<uint32_t>(std::abs(p) + std::abs(q)); };
        uint32_t amax = 0;
        for (const float* a = values; a < values + panel.size(); a += 4 * quarter) {
            const float *const b = a + quarter, *const c = b + quarter, *const d = c + quarter;
            for (int64_t i = 0; i < quarter; ++i)
                amax = std::max(amax, std::max(larger(a[i] + b[i], c[i] + d[i]), larger(a[i] - b[i], c[i] - d[i])));
        }
        return std::bit_cast<float>(amax);
    });
}

void prefetch(const PrefetchHint& hint, int64_t count) {
    for (int64_t byte = 0; byte < count * hint.elementBytes; byte += kCacheLineBytes)
        __builtin_prefetch(hint.start + byte, 0, 2);
}

/// The Quantizer of one run of the operation, applied to arrays.
struct ArrayQuantizer {
    math::Quantizer quantizer;
    RoundingMode mode;
    RandomKey key;

    void findScales(const float* amax, int64_t count, ScaleArrays scales) const {
        // One loop would be slower, since it would wait on a long chain of divisions.
        quantizer.withScaleFunctions([&](const auto& stored, const auto& scaleOf) {
            forEach(count, [=](int64_t i) {
                scales.decode[i] = stored(std::bit_cast<float>(math::finiteMagnitudeBits(amax[i])));
            });
            forEach(count, [=](int64_t i) {
                const math::Scale scale = scaleOf(scales.decode[i]);
                scales.encode[i] = scale.encode;
                scales.decode[i] = scale.decode;
            });
        });
    }

    /// Each value has its own entry in `scales`. `first` is the index of the first value in the tensor.
    void quantize(const float* in, ScaleArrays scales, float* out, Range range, const PrefetchHints& hints) const {
        using enum RoundingMode;
        auto* const noise = mode == Stochastic ? reinterpret_cast<int32_t*>(scratch(kNoiseSlot, range.count)) : nullptr;
        if (mode == Stochastic) {
            vectorized([=, key = key] {
                uint32_t counter = math::roundingCounter(key, static_cast<uint32_t>(range.first));
                for (int64_t i = 0; i < range.count; ++i, counter += math::kRoundingCounterStep)
                    noise[i] = math::noiseOfCounter(key, counter);
            });
        }
        const auto run = [&]<RoundingMode Mode>() {
            const auto loop = [&](auto divides) {
                forEach(range.count, hints, [=, quantizer = quantizer](int64_t i) {
                    const float element =
                        quantizer.element<Mode>(in[i], scales.encode[i], Mode == Stochastic ? noise[i] : 0);
                    out[i] = math::Quantizer::dequantized(in[i], element, scales.decode[i], divides);
                });
            };
            quantizer.dividesByScale() ? loop(std::true_type()) : loop(std::false_type());
        };
        mode == Nearest      ? run.operator()<Nearest>()
        : mode == Stochastic ? run.operator()<Stochastic>()
                             : run.operator()<TowardZero>();
    }
};

class QuantizeKernel {
public:
    QuantizeKernel(const Quantize& op, const Shape& shape, const FloatAccessor& x, const FloatAccessor& y)
        : op_(op), x_(x), y_(y), downColumns_(shape[2] > 1), tiles_(ScaleTiles::of(shape, op.quantization)) {
        const Quantization& quantization = op.quantization;
        isTensorwise_ = quantization.granularity == Quantization::Granularity::Tensor;
        isColumnwise_ = quantization.granularity == Quantization::Granularity::Row && downColumns_;
        if (isTensorwise_ && quantization.hadamard)
            tiles_ =
                downColumns_ ? ScaleTiles{shape[0], shape[1], shape[2], 1, 1} : ScaleTiles{1, shape[0], shape[1], 1, 1};
        if (isTensorwise_ || isColumnwise_) tiles_.tileRows = tiles_.tileColumns = 1;
        choosePanels();
    }

    void operator()(Addresses at) {
        ArrayQuantizer arrays{math::Quantizer(op_.quantization), op_.quantization.rounding,
                              op_.scalars == kNoTensor ? op_.key : op_.stepKey(stepScalarsAt(at, op_.scalars))};
        if (isColumnwise_ || op_.quantization.usesTensorAmax()) findSharedScales(at, arrays);
        forEachPanel([&](int64_t, const Panel& panel) {
            const float* const values = read(at, panel);
            float* const out = y_.outputBuffer(at, {panel.first, 0}, 0);
            if (isContiguous(panel) && (panel.rows == 1 || panel.columns < kMinColumnsByRow || hasRowBlocks())) {
                const Range all{panel.first, panel.size()};
                arrays.quantize(values, scalesOfElements(arrays, values, panel), out, all,
                                {x_.hintAfter(at, all), y_.hintAfter(at, all)});
            } else {
                const ScaleArrays bands = scalesOfBands(arrays, values, panel);
                for (int64_t row = 0; row < panel.rows; ++row) {
                    const Range range{panel.first + row * tiles_.columns, panel.columns};
                    const Range next{range.first + (isContiguous(panel) ? panel.size() - panel.columns : 0),
                                     panel.columns};
                    arrays.quantize(values + row * panel.columns, bands + bandOf(row) * panel.columns,
                                    out + row * tiles_.columns, range,
                                    {x_.hintAfter(at, next), y_.hintAfter(at, next)});
                }
            }
            if (op_.quantization.hadamard && op_.undoesHadamard)
                transformPanel<true>(out, panel, tiles_.columns, downColumns_);
        });
    }

private:
    static constexpr int64_t kPanelElements = 1024, kMaxPanelColumns = 1024, kMinColumnsByRow = 200;

    /// A panel holds whole tiles, and whole groups of the Hadamard transform.
    void choosePanels() {
        const int64_t group = op_.quantization.hadamard ? math::kHadamardSize : 1;
        const int64_t rowUnit = std::lcm(tiles_.tileRows, downColumns_ ? group : 1),
                      columnUnit = std::lcm(tiles_.tileColumns, downColumns_ ? 1 : group);
        const auto multipleNear = [](int64_t size, int64_t unit) { return std::max<int64_t>(size / unit, 1) * unit; };
        if (hasRowBlocks() && tiles_.columns % columnUnit == 0) {  // No block spans two rows, so they can be joined.
            tiles_.columns *= std::exchange(tiles_.rows, 1);
        }
        panelColumns_ =
            std::min(tiles_.columns, multipleNear(rowUnit == 1 ? kPanelElements : kMaxPanelColumns, columnUnit));
        panelRows_ =
            std::min(tiles_.rows,
                     panelColumns_ == tiles_.columns ? multipleNear(kPanelElements / panelColumns_, rowUnit) : rowUnit);
    }

    /// Whether each tile is a part of one row.
    bool hasRowBlocks() const { return !downColumns_ && tiles_.tileRows == 1; }
    bool isContiguous(const Panel& panel) const { return panel.rows == 1 || panel.columns == tiles_.columns; }
    /// Returns which row of scalesOfBands() a panel's row has.
    int64_t bandOf(int64_t row) const { return isTensorwise_ || isColumnwise_ ? 0 : row / tiles_.tileRows; }

    template <class Visit>
    void forEachPanel(const Visit& visit) const {
        const int64_t down = (tiles_.rows + panelRows_ - 1) / panelRows_,
                      across = (tiles_.columns + panelColumns_ - 1) / panelColumns_;
        parallelFor(tiles_.matrices * down * across, panelRows_ * panelColumns_, [&](int64_t part, int64_t item) {
            const int64_t matrix = item / across / down, row = item / across % down * panelRows_,
                          column = item % across * panelColumns_;
            visit(part,
                  Panel{(matrix * tiles_.rows + row) * tiles_.columns + column, std::min(panelRows_, tiles_.rows - row),
                        std::min(panelColumns_, tiles_.columns - column), column, matrix});
        });
    }

    /// The usual case of a Hadamard transform, which needs no copy of the panel first.
    bool transformsFromBfloat16(const Panel& panel) const {
        return op_.quantization.hadamard && downColumns_ && x_.storage() == Storage::Bfloat16 &&
               panel.rows % math::kHadamardSize == 0;
    }

    /// Returns the panel's values without gaps between its rows, after any Hadamard transform.
    const float* read(Addresses at, const Panel& panel) const {
        if (isContiguous(panel) && !op_.quantization.hadamard)
            return x_.read(at, {panel.first, panel.size()}, kPanelSlot);
        float* const values = scratch(kPanelSlot, panel.size());
        if (transformsFromBfloat16(panel)) {
            mixNeighbouringRows(Bfloat16View::of(x_, at, {panel.first, 0}, 0), tiles_.columns, panel, values);
            mixDistantRows(values, panel);
            return values;
        }
        isContiguous(panel)
            ? x_.readInto(at, {panel.first, panel.size()}, values)
            : x_.readRows(at, {panel.first, panel.columns}, panel.rows, tiles_.columns, values, panel.columns);
        if (op_.quantization.hadamard) transformPanel<false>(values, panel, panel.columns, downColumns_);
        return values;
    }

    float amaxOf(Addresses at, const Panel& panel) const {
        if (isContiguous(panel)) prefetch(x_.hintAfter(at, {panel.first, panel.size()}), panel.size());
        if (transformsFromBfloat16(panel)) {
            float* const values = scratch(kPanelSlot, panel.size());
            mixNeighbouringRows(Bfloat16View::of(x_, at, {panel.first, 0}, 0), tiles_.columns, panel, values);
            if (const float amax = amaxOfDistantRows(values, panel); std::isfinite(amax)) return amax;
        }
        if (op_.quantization.hadamard || !isContiguous(panel) || x_.storage() != Storage::Bfloat16)
            return vectorized([values = read(at, panel), count = panel.size()] { return finiteAmax(values, count); });
        return vectorized([bits = Bfloat16View::of(x_, at, {panel.first, 0}, 0).bits, count = panel.size()] {
            constexpr int16_t kInfinity = 0x7F80;
            int16_t amax = 0;
            for (int64_t i = 0; i < count; ++i) {
                const auto magnitude = static_cast<int16_t>(bits[i] & 0x7FFFU);
                amax = std::max(amax, magnitude < kInfinity ? magnitude : int16_t{0});
            }
            return widenBfloat16(amax);
        });
    }

    /// Returns the amax of each column of each matrix if those are the tiles, and otherwise that of the tensor alone.
    std::span<float> measure(Addresses at) {
        const int64_t count = isColumnwise_ ? tiles_.matrices * tiles_.columns : 1,
                      stride = count + kCacheLineBytes / 4;
        partialAmax_.assign(maxParts() * stride, 0);
        forEachPanel([&](int64_t part, const Panel& panel) {
            float* const amax = &partialAmax_[part * stride];
            if (isColumnwise_) {
                vectorized(
                    [panel, values = read(at, panel), ofColumns = amax + panel.matrix * tiles_.columns + panel.column] {
                        raiseToColumnAmax(values, panel.rows, panel.columns, ofColumns);
                    });
            } else {
                *amax = std::max(*amax, amaxOf(at, panel));
            }
        });
        float* const all = partialAmax_.data();
        for (int64_t part = 1; part < maxParts(); ++part)
            forEach(count, [all, other = all + part * stride](int64_t i) { all[i] = std::max(all[i], other[i]); });
        return {all, static_cast<size_t>(count)};
    }

    /// Does the pass over the whole tensor that is needed where a scale depends on more than one panel.
    void findSharedScales(Addresses at, ArrayQuantizer& arrays) {
        const std::span<float> amax =
            op_.tensorAmax == kNoTensor ? measure(at) : std::span(reinterpret_cast<float*>(at[op_.tensorAmax]), 1);
        arrays.quantizer.setTensorAmax(finiteAmaxOf(amax));
        if (!isTensorwise_ && !isColumnwise_) return;
        const int64_t count = isTensorwise_ ? panelRows_ * panelColumns_ : std::ssize(amax);
        sharedScales_.resize(2 * count);
        shared_ = {sharedScales_.data(), sharedScales_.data() + count};
        if (isColumnwise_) return arrays.findScales(amax.data(), count, shared_);
        const math::Scale scale = arrays.quantizer.scale(amax.front());
        std::fill_n(shared_.encode, count, scale.encode);
        std::fill_n(shared_.decode, count, scale.decode);
    }

    /// Returns a scale for each column of each band, which is a row of tiles.
    ScaleArrays scalesOfBands(const ArrayQuantizer& arrays, const float* values, const Panel& panel) const {
        if (isTensorwise_) return shared_;
        if (isColumnwise_) return shared_ + (panel.matrix * tiles_.columns + panel.column);
        const Panel bands{0, bandOf(panel.rows - 1) + 1, panel.columns};
        float* const amax = scratch(kAmaxSlot, bands.size());
        vectorized([=, height = tiles_.tileRows, width = tiles_.tileColumns] {
            simdFor(bands.size(), [=](int64_t i) { amax[i] = 0; });
            for (int64_t band = 0; band < bands.rows; ++band)
                raiseToColumnAmax(values + band * height * panel.columns, std::min(height, panel.rows - band * height),
                                  panel.columns, amax + band * panel.columns);
            if (width == 1) return;
            forEachRowBlock(bands, width, [=](int64_t, int64_t first, int64_t size) {
                std::fill_n(amax + first, size, finiteAmax(amax + first, size));
            });
        });
        const auto scales = ScaleArrays::inScratch(kTileScaleSlot, bands.size());
        arrays.findScales(amax, bands.size(), scales);
        return scales;
    }

    /// Returns a scale for each element, so that narrow rows can be rounded in one long loop.
    ScaleArrays scalesOfElements(const ArrayQuantizer& arrays, const float* values, const Panel& panel) const {
        if (isTensorwise_) return shared_;
        const auto each = ScaleArrays::inScratch(kElementScaleSlot, panel.size());
        if (!hasRowBlocks()) {
            vectorized([=, this, bands = scalesOfBands(arrays, values, panel)] {
                const int64_t height = isColumnwise_ ? panel.rows : tiles_.tileRows;
                for (int64_t top = 0, band = 0; top < panel.rows; top += height, ++band) {
                    const Panel rows{0, std::min(height, panel.rows - top), panel.columns};
                    forEachRowBlock(rows, panel.columns,
                                    [from = bands + band * panel.columns, to = each + top * panel.columns](
                                        int64_t, int64_t first, int64_t size) {
                                        simdFor(size, [=](int64_t c) {
                                            to.encode[first + c] = from.encode[c];
                                            to.decode[first + c] = from.decode[c];
                                        });
                                    });
                }
            });
        } else if (tiles_.tileColumns == 1) {  // As in a depthwise convolution.
            arrays.findScales(values, panel.size(), each);
        } else {
            float* const amax = scratch(kAmaxSlot, panel.size());
            const int64_t width = tiles_.tileColumns,
                          count = vectorized([=] {
                              return forEachRowBlock(panel, width, [=](int64_t index, int64_t first, int64_t size) {
                                  amax[index] = finiteAmax(values + first, size);
                              });
                          });
            const auto blocks = ScaleArrays::inScratch(kTileScaleSlot, count);
            arrays.findScales(amax, count, blocks);
            vectorized([=] {
                forEachRowBlock(panel, width, [=](int64_t index, int64_t first, int64_t size) {
                    std::fill_n(each.encode + first, size, float{blocks.encode[index]});
                    std::fill_n(each.decode + first, size, float{blocks.decode[index]});
                });
            });
        }
        return each;
    }

    Quantize op_;
    FloatAccessor x_;
    FloatAccessor y_;  // Stored as float32, so outputBuffer() is the tensor itself and no write() is needed.
    bool downColumns_, isTensorwise_, isColumnwise_;
    /// Where the scales are shared more widely than a panel, each tile counts as one element.
    ScaleTiles tiles_;
    int64_t panelRows_ = 0, panelColumns_ = 0;
    std::vector<float> partialAmax_, sharedScales_;
    ScaleArrays shared_{};
};

}  // namespace

Executable KernelFactory::operator()(const Quantize& op) const {
    return QuantizeKernel(op, shape(op.x), accessor(op.x), accessor(op.y));
}

}  // namespace mantissa::cpu
