#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/per_channel.h"
#include "engine/backends/cpu/simd.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::cpu {
namespace {

/// math::Quantizer, with FastRounder for the elements.
class Quantizer : public math::Quantizer {
public:
    Quantizer(const Quantization& quantization, float tensorAmax)
        : math::Quantizer(quantization, tensorAmax),
          elements_(quantization.element),
          hasPowerScales_(quantization.scaling == Quantization::Scaling::PowerOfTwoBlocks) {}

    /// Calls `visit` with the function from a block's amax to its scale. The choice is made outside the loop, which
    /// would otherwise not be vectorised.
    void withBlockScale(const auto& visit) const {
        hasPowerScales_ ? visit([*this](float amax) { return powerOfTwoScale(amax); })
                        : visit([*this](float amax) { return float8Scale(amax); });
    }

    /// Replaces each block's amax with its scale. For use inside vectorized().
    void amaxToScales(float* values, int64_t count) const {
        withBlockScale([=](auto scaleOf) { simdFor(count, [=](int64_t i) { values[i] = scaleOf(values[i]); }); });
    }

    float fakeQuantize(float x, float scale) const {
        const float scaled = elements_.saturated(x / scale) * scale;
        return std::abs(x) < std::numeric_limits<float>::infinity() ? scaled : x;
    }

private:
    FastRounder elements_;
    bool hasPowerScales_;
};

/// Returns the largest finite magnitude. For use inside vectorized().
float finiteAmax(const float* values, int64_t count) {
    int32_t amax = 0;
    for (int64_t i = 0; i < count; ++i) amax = std::max(amax, Quantizer::finiteMagnitudeBits(values[i]));
    return std::bit_cast<float>(amax);
}

/// Quantizes blocks of adjacent elements, in rows of `length`. `scales` is a buffer of `count` floats.
void quantizeAlongRows(const Quantizer& quantizer, int64_t block, int64_t length, int64_t count, const float* in,
                       float* scales, float* out, const PrefetchHints& hints) {
    float* const elementScales = scratch(3, count);
    vectorized([=] {
        // With a constant block size, the compiler unrolls a block into a few whole vectors.
        const auto forEachBlock = [&](const auto& visit) {
            int64_t index = 0;
            for (int64_t row = 0; row < count; row += length) {
                for (int64_t first = row; first < row + length; first += block) {
                    const int64_t size = std::min(block, row + length - first);
                    size == 32   ? visit(index, first, 32)
                    : size == 16 ? visit(index, first, 16)
                    : size == 24 ? visit(index, first, 24)
                    : size == 8  ? visit(index, first, 8)
                                 : visit(index, first, size);
                    ++index;
                }
            }
            return index;
        };
        const int64_t blocks = forEachBlock(
            [=](int64_t index, int64_t first, int64_t size) { scales[index] = finiteAmax(in + first, size); });
        quantizer.amaxToScales(scales, blocks);
        forEachBlock([=](int64_t index, int64_t first, int64_t size) {
            std::fill_n(elementScales + first, size, scales[index]);
        });
    });
    forEach(count, hints, [=](int64_t i) { out[i] = quantizer.fakeQuantize(in[i], elementScales[i]); });
}

/// Quantizes each element as a block of its own, as the operands of a depthwise convolution need.
void quantizePerElement(const Quantizer& quantizer, int64_t count, const float* in, float* out,
                        const PrefetchHints& hints) {
    quantizer.withBlockScale([&](auto scaleOf) {
        forEach(count, hints, [=](int64_t i) {
            out[i] =
                quantizer.fakeQuantize(in[i], scaleOf(std::bit_cast<float>(Quantizer::finiteMagnitudeBits(in[i]))));
        });
    });
}

/// Quantizes each of `width` columns as one block.
void quantizeDownColumns(const Quantizer& quantizer, int64_t width, int64_t count, const float* in, float* scales,
                         float* out) {
    vectorized([=] {
        simdFor(width, [=](int64_t c) { scales[c] = 0; });
        for (int64_t row = 0; row < count; row += width) {
            simdFor(width, [=](int64_t c) {
                const int32_t magnitude = Quantizer::finiteMagnitudeBits(in[row + c]);
                scales[c] = std::bit_cast<float>(std::max(std::bit_cast<int32_t>(scales[c]), magnitude));
            });
        }
        quantizer.amaxToScales(scales, width);
        for (int64_t row = 0; row < count; row += width)
            simdFor(width, [=](int64_t c) { out[row + c] = quantizer.fakeQuantize(in[row + c], scales[c]); });
    });
}

/// Fake-quantizes x [outer, length, inner], with its scaling blocks along the middle axis.
class QuantizeKernel {
public:
    QuantizeKernel(const Quantization& quantization, const Shape& shape, const FloatAccessor& x, const FloatAccessor& y)
        : quantization_(quantization), length_(shape[1]), inner_(shape[2]), x_(x), y_(y), partialAmax_(maxParts()) {}

    void operator()(Addresses at) {
        const Quantizer quantizer(quantization_, Quantizer::needsTensorAmax(quantization_) ? tensorAmax(at) : 0);
        const int64_t block = quantization_.block;
        if (block == 0) {
            parallelRanges(x_.size(), kBlock, [&](int64_t, Range range) {
                forEach(range.count, {x_.hintAfter(at, range), y_.hintAfter(at, range)},
                        [quantizer, scale = quantizer.scale(0), in = x_.read(at, range, 0),
                         out = y_.outputBuffer(at, range, 1)](int64_t i) {
                            out[i] = quantizer.fakeQuantize(in[i], scale);
                        });
            });
        } else if (length_ == 1) {
            parallelRanges(x_.size(), kBlock, [&](int64_t, Range range) {
                quantizePerElement(quantizer, range.count, x_.read(at, range, 0), y_.outputBuffer(at, range, 1),
                                   {x_.hintAfter(at, range), y_.hintAfter(at, range)});
            });
        } else if (inner_ == 1) {
            const int64_t chunk = x_.size() == length_ ? kBlock : tileLength(length_);
            parallelRanges(x_.size(), chunk, [&](int64_t, Range range) {
                quantizeAlongRows(quantizer, block, std::min(length_, range.count), range.count, x_.read(at, range, 0),
                                  scratch(2, range.count), y_.outputBuffer(at, range, 1),
                                  {x_.hintAfter(at, range), y_.hintAfter(at, range)});
            });
        } else {
            const int64_t blocks = (length_ + block - 1) / block;
            parallelFor(x_.size() / length_ / inner_ * blocks, block * inner_, [&](int64_t, int64_t item) {
                const int64_t start = item % blocks * block;
                const Range range{(item / blocks * length_ + start) * inner_,
                                  std::min(block, length_ - start) * inner_};
                quantizeDownColumns(quantizer, inner_, range.count, x_.read(at, range, 0), scratch(2, inner_),
                                    y_.outputBuffer(at, range, 1));
            });
        }
    }

private:
    float tensorAmax(Addresses at) {
        std::ranges::fill(partialAmax_, 0.0F);
        parallelRanges(x_.size(), 4 * kBlock, [&](int64_t part, Range range) {
            const float amax = vectorized([in = x_.read(at, range, 0), range] { return finiteAmax(in, range.count); });
            if (amax > partialAmax_[part]) partialAmax_[part] = amax;
        });
        return std::ranges::max(partialAmax_);
    }

    Quantization quantization_;
    int64_t length_, inner_;
    FloatAccessor x_;
    FloatAccessor y_;  // Stored as float32, so outputBuffer() is the tensor itself and no write() is needed.
    std::vector<float> partialAmax_;
};

}  // namespace

Executable KernelFactory::operator()(const Round& op) const {
    return [op, x = accessor(op.x), y = accessor(op.y, op.rule)](Addresses at) {
        const StepScalars& scalars = stepScalarsAt(at, op.scalars);
        const RandomKey key = op.stepKey(scalars);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            float* const out = y.outputBuffer(at, range, 1);
            std::copy_n(x.read(at, range, 0), range.count, out);
            y.writeByRule(at, range, out, key, op.firstElement(scalars) + range.first);
        });
    };
}

Executable KernelFactory::operator()(const Quantize& op) const {
    return QuantizeKernel(op.quantization, shape(op.x), accessor(op.x), accessor(op.y));
}

}  // namespace mantissa::cpu
