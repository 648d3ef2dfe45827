#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"
#include "engine/ops/math/quantizer.h"

namespace mantissa::cpu {
namespace {

/// math::Quantizer, with quicker rounding of its elements.
class Quantizer : public math::Quantizer {
public:
    Quantizer(const Quantization& quantization, float tensorPeak)
        : math::Quantizer(quantization, tensorPeak),
          elements_(quantization.element),
          hasPowerScales_(quantization.scaling == Quantization::Scaling::PowerOfTwoBlocks) {}

    /// Gives `visit` the rule for the scale of a block. A loop with the choice inside it is not vectorised.
    void withBlockScale(const auto& visit) const {
        hasPowerScales_ ? visit([*this](float peak) { return powerOfTwoScale(peak); })
                        : visit([*this](float peak) { return float8Scale(peak); });
    }

    /// For use inside vectorised().
    void turnPeaksIntoScales(float* values, int64_t count) const {
        withBlockScale([=](auto scaleOf) { eachLane(count, [=](int64_t i) { values[i] = scaleOf(values[i]); }); });
    }

    float stored(float x, float scale) const {
        const float scaled = elements_.saturated(x / scale) * scale;
        return std::abs(x) < std::numeric_limits<float>::infinity() ? scaled : x;
    }

private:
    QuickRounder elements_;
    bool hasPowerScales_;
};

/// For use inside vectorised().
float finitePeak(const float* values, int64_t count) {
    int32_t peak = 0;
    for (int64_t i = 0; i < count; ++i) peak = std::max(peak, Quantizer::finiteMagnitudeBits(values[i]));
    return std::bit_cast<float>(peak);
}

/// Blocks of neighbours, in rows of `length`. `scales` has room for one for each element.
void quantizeAlongRows(const Quantizer& quantizer, int64_t block, int64_t length, int64_t count, const float* in,
                       float* scales, float* out, const Ahead& ahead) {
    float* const spread = scratch(3, count);
    vectorised([=] {
        // A block of a length that the compiler knows is a few whole vectors, with no loop around them.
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
            [=](int64_t index, int64_t first, int64_t size) { scales[index] = finitePeak(in + first, size); });
        quantizer.turnPeaksIntoScales(scales, blocks);
        forEachBlock(
            [=](int64_t index, int64_t first, int64_t size) { std::fill_n(spread + first, size, scales[index]); });
    });
    forEach(count, ahead, [=](int64_t i) { out[i] = quantizer.stored(in[i], spread[i]); });
}

/// Each element is one block, as the operands of a depthwise convolution are.
void quantizeEachAlone(const Quantizer& quantizer, int64_t count, const float* in, float* out, const Ahead& ahead) {
    quantizer.withBlockScale([&](auto scaleOf) {
        forEach(count, ahead, [=](int64_t i) {
            out[i] = quantizer.stored(in[i], scaleOf(std::bit_cast<float>(Quantizer::finiteMagnitudeBits(in[i]))));
        });
    });
}

/// Each of `width` columns is one block.
void quantizeDownColumns(const Quantizer& quantizer, int64_t width, int64_t count, const float* in, float* scales,
                         float* out) {
    vectorised([=] {
        eachLane(width, [=](int64_t c) { scales[c] = 0; });
        for (int64_t row = 0; row < count; row += width) {
            eachLane(width, [=](int64_t c) {
                const int32_t magnitude = Quantizer::finiteMagnitudeBits(in[row + c]);
                scales[c] = std::bit_cast<float>(std::max(std::bit_cast<int32_t>(scales[c]), magnitude));
            });
        }
        quantizer.turnPeaksIntoScales(scales, width);
        for (int64_t row = 0; row < count; row += width)
            eachLane(width, [=](int64_t c) { out[row + c] = quantizer.stored(in[row + c], scales[c]); });
    });
}

class QuantizeKernel {
public:
    QuantizeKernel(const Quantization& quantization, const Shape& shape, const FloatPort& x, const FloatPort& y)
        : quantization_(quantization), length_(shape[1]), inner_(shape[2]), x_(x), y_(y), peaks_(maxParts()) {}

    void operator()(Addresses at) {
        const Quantizer quantizer(quantization_, Quantizer::needsTensorPeak(quantization_) ? tensorPeak(at) : 0);
        const int64_t block = quantization_.block;
        if (block == 0) {
            parallelRanges(x_.size(), kBlock, [&](int64_t, Range range) {
                forEach(range.count, {x_.after(at, range), y_.after(at, range)},
                        [quantizer, scale = quantizer.scale(0), in = x_.read(at, range, 0),
                         out = y_.prepare(at, range, 1)](int64_t i) { out[i] = quantizer.stored(in[i], scale); });
            });
        } else if (length_ == 1) {
            parallelRanges(x_.size(), kBlock, [&](int64_t, Range range) {
                quantizeEachAlone(quantizer, range.count, x_.read(at, range, 0), y_.prepare(at, range, 1),
                                  {x_.after(at, range), y_.after(at, range)});
            });
        } else if (inner_ == 1) {
            const int64_t stretch = x_.size() == length_ ? kBlock : tileLength(length_);
            parallelRanges(x_.size(), stretch, [&](int64_t, Range range) {
                quantizeAlongRows(quantizer, block, std::min(length_, range.count), range.count, x_.read(at, range, 0),
                                  scratch(2, range.count), y_.prepare(at, range, 1),
                                  {x_.after(at, range), y_.after(at, range)});
            });
        } else {
            const int64_t blocks = (length_ + block - 1) / block;
            parallelFor(x_.size() / length_ / inner_ * blocks, block * inner_, [&](int64_t, int64_t item) {
                const int64_t start = item % blocks * block;
                const Range range{(item / blocks * length_ + start) * inner_,
                                  std::min(block, length_ - start) * inner_};
                quantizeDownColumns(quantizer, inner_, range.count, x_.read(at, range, 0), scratch(2, inner_),
                                    y_.prepare(at, range, 1));
            });
        }
    }

private:
    float tensorPeak(Addresses at) {
        std::ranges::fill(peaks_, 0.0F);
        parallelRanges(x_.size(), 4 * kBlock, [&](int64_t part, Range range) {
            const float peak = vectorised([in = x_.read(at, range, 0), range] { return finitePeak(in, range.count); });
            if (peak > peaks_[part]) peaks_[part] = peak;
        });
        return std::ranges::max(peaks_);
    }

    Quantization quantization_;
    int64_t length_, inner_;
    FloatPort x_;
    FloatPort y_;  // Float32, so what prepare() returns is the tensor itself.
    std::vector<float> peaks_;
};

}  // namespace

Executable KernelMaker::operator()(const Round& op) const {
    return [op, x = port(op.x), y = port(op.y, op.rule)](Addresses at) {
        const StepScalars& now = controlsAt(at, op.scalars);
        const RandomKey key = op.stepKey(now);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            float* const out = y.prepare(at, range, 1);
            std::copy_n(x.read(at, range, 0), range.count, out);
            y.writeByRule(at, range, out, key, op.firstElement(now) + range.first);
        });
    };
}

Executable KernelMaker::operator()(const Quantize& op) const {
    return QuantizeKernel(op.quantization, shape(op.x), port(op.x), port(op.y));
}

}  // namespace mantissa::cpu
