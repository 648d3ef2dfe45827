#include <cstring>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"
#include "engine/ops/math/image_resize.h"
#include "engine/ops/math/image_warp.h"
#include "engine/ops/math/random_draws.h"

namespace mantissa::cpu {
namespace {

/// Calls use(channels), with a compile-time constant for 1 or 3 channels, so that loops over them unroll.
template <class Use>
void withChannels(int64_t channels, const Use& use) {
    if (channels == 1) return use(std::integral_constant<int64_t, 1>{});
    if (channels == 3) return use(std::integral_constant<int64_t, 3>{});
    use(channels);
}

/// One input position that an output position is interpolated from, and its weight.
struct Tap {
    int64_t source;
    float weight;
};

using TapLists = std::vector<std::vector<Tap>>;

template <class Count>
void resampleLines(const TapLists& taps, Range lines, Count inner, const float* in, float* out) {
    vectorized([=, lists = taps.data()] {
        for (int64_t line = 0; line < lines.count; ++line) {
            float* const sums = out + line * inner;
            simdFor(inner, [=](int64_t i) { sums[i] = 0; });
            for (const Tap tap : lists[lines.first + line])
                simdFor(inner, [=](int64_t i) { sums[i] += tap.weight * in[tap.source * inner + i]; });
        }
    });
}

/// The fast path of bilinear sampling, where all four neighbours are inside the image and have non-zero weight. Returns
/// false, and writes nothing, in any other case.
template <class Count>
bool sampleBilinearInside(const float* image, std::array<int32_t, 2> size, math::Warper<float>::Position at,
                          Count channels, float* out) {
    if (!(at.y > 0 && at.x > 0 && at.y < static_cast<float>(size[0] - 1) && at.x < static_cast<float>(size[1] - 2)))
        return false;
    const auto top = static_cast<int32_t>(at.y), left = static_cast<int32_t>(at.x);
    const float lower = at.y - static_cast<float>(top), right = at.x - static_cast<float>(left), upper = 1 - lower,
                rest = 1 - right;
    if (lower * right == 0) return false;
    const float *const above = image + (top * size[1] + left) * channels, *const below = above + size[1] * channels;
    const auto blended = [&](const auto& load) {
        return upper * rest * load(above) + upper * right * load(above + channels) + lower * rest * load(below) +
               lower * right * load(below + channels);
    };
    if constexpr (std::same_as<Count, std::integral_constant<int64_t, 3>>) {
        // Load three channels as one vector. The fourth lane reads the next pixel, which the bounds check above allows
        // for.
        using Colour = float __attribute__((vector_size(16)));
        const Colour sum = blended([](const float* pixel) {
            Colour colour;
            std::memcpy(&colour, pixel, sizeof(colour));
            return colour;
        });
        for (int c = 0; c < 3; ++c) out[c] = sum[c];
    } else {
        for (int64_t c = 0; c < channels; ++c) out[c] = blended([c](const float* pixel) { return pixel[c]; });
    }
    return true;
}

/// The fast path of nearest-neighbour sampling. Returns false if the position is outside the image.
template <class Count>
bool sampleNearestInside(const float* image, std::array<int32_t, 2> size, math::Warper<float>::Position at,
                         Count channels, float* out) {
    if (!(at.y >= 0 && at.x >= 0 && at.y <= static_cast<float>(size[0] - 1) && at.x <= static_cast<float>(size[1] - 1)))
        return false;
    const float* const from =
        image + (math::Warper<float>::nearest(at.y) * size[1] + math::Warper<float>::nearest(at.x)) * channels;
    for (int64_t c = 0; c < channels; ++c) out[c] = from[c];
    return true;
}

/// Samples each image through an affine map, like PyTorch's grid_sample, or scatters the gradient of that.
class WarpKernel {
public:
    WarpKernel(const Warp& op, const std::vector<TensorType>& tensors)
        : source_(tensors[op.backward ? op.y : op.x].shape),
          result_(tensors[op.backward ? op.x : op.y].shape),
          warper_(op.options, source_),
          backward_(op.backward),
          isBilinear_(op.options.bilinear),
          fill_(source_[3], static_cast<float>(op.options.fillValue)),
          amounts_(tensors, op.amounts),
          x_(tensors, op.x),
          y_(tensors, op.y) {}

    void operator()(Addresses at) const {
        withChannels(source_[3], [&](auto channels) {
            if (backward_)
                return parallelFor(source_[0], x_.size() / source_[0],
                                   [&](int64_t, int64_t image) { scatterGradient(at, image, channels); });
            forEachBand(result_[0], result_[1], result_[2] * channels,
                        [&](int64_t image, Range rows) { sample(at, image, rows, channels); });
        });
    }

private:
    using Warper = math::Warper<float>;

    Range imageRange(const FloatAccessor& accessor, int64_t image) const {
        return {image * (accessor.size() / source_[0]), accessor.size() / source_[0]};
    }

    Warper::AffineMap affineMapFor(Addresses at, int64_t image) const {
        const Range range = imageRange(amounts_, image);
        const float* const amounts = amounts_.read(at, range, 2);
        return warper_.affineMapFor(amounts[0], amounts[range.count - 1]);
    }

    template <class Count>
    [[gnu::flatten]] void sample(Addresses at, int64_t image, Range rows, Count channels) const {
        const Warper warper = warper_;  // A local copy, so that no store can alias it.
        const Warper::AffineMap affineMap = affineMapFor(at, image);
        const float* const in = x_.read(at, imageRange(x_, image), 0);
        const auto width = static_cast<int32_t>(result_[2]);
        const std::array size{static_cast<int32_t>(source_[1]), static_cast<int32_t>(source_[2])};
        const bool bilinear = isBilinear_;
        float *const ys = scratch(3, width), *const xs = scratch(4, width);
        for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
            const Range range{(image * result_[1] + row) * width * channels, width * channels};
            float* const out = y_.outputBuffer(at, range, 1);
            forEach(width, [=, line = static_cast<int32_t>(row)](int64_t column) {
                const Warper::Position position = warper.positionOf(affineMap, line, static_cast<int32_t>(column));
                ys[column] = position.y;
                xs[column] = position.x;
            });
            for (int32_t column = 0; column < width; ++column) {
                float* const __restrict sums = out + column * channels;
                const Warper::Position position{ys[column], xs[column]};
                if (bilinear ? sampleBilinearInside(in, size, position, channels, sums)
                             : sampleNearestInside(in, size, position, channels, sums))
                    continue;
                for (int64_t c = 0; c < channels; ++c) sums[c] = 0;
                warper.forEachSource(position, [&](int32_t pixel, float weight) {
                    const float* const from = pixel == Warper::kOutside ? fill_.data() : in + pixel * channels;
                    for (int64_t c = 0; c < channels; ++c) sums[c] += weight * from[c];
                });
            }
            y_.write(at, range, out);
        }
    }

    template <class Count>
    void scatterGradient(Addresses at, int64_t image, Count channels) const {
        const Warper::AffineMap affineMap = affineMapFor(at, image);
        const Range range = imageRange(y_, image);
        const float* gradient = x_.read(at, imageRange(x_, image), 0);
        float* const out = y_.outputBuffer(at, range, 1);
        std::fill_n(out, range.count, 0.0F);
        for (int32_t row = 0; row < result_[1]; ++row) {
            for (int32_t column = 0; column < result_[2]; ++column, gradient += channels) {
                warper_.forEachSource(affineMap, row, column, [&](int32_t pixel, float weight) {
                    if (pixel == Warper::kOutside) return;
                    for (int64_t c = 0; c < channels; ++c) out[pixel * channels + c] += weight * gradient[c];
                });
            }
        }
        y_.write(at, range, out);
    }

    Shape source_, result_;
    Warper warper_;
    bool backward_, isBilinear_;
    std::vector<float> fill_;
    FloatAccessor amounts_, x_, y_;
};

}  // namespace

Executable KernelFactory::operator()(const Draw& op) const {
    return [op, rows = shape(op.y)[0], count = shape(op.y)[1], y = accessor(op.y)](Addresses at) {
        forEachBand(rows, count, 1, [&](int64_t row, Range elements) {
            const RandomKey key = op.rowKey(stepScalarsAt(at, op.scalars), row);
            const Range range{row * count + elements.first, elements.count};
            const auto first = static_cast<uint32_t>(elements.first);
            float* const out = y.outputBuffer(at, range, 0);
            if (op.kind == Draw::Kind::Normal) {
                forEach(range.count, [=](int64_t i) {
                    out[i] = math::drawValue<Draw::Kind::Normal>(op, key, first + static_cast<uint32_t>(i));
                });
            } else {
                for (uint32_t i = 0; i < range.count; ++i) out[i] = math::drawValue(op, key, first + i);
            }
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Pad& op) const {
    return [op, from = shape(op.x), to = shape(op.y), x = accessor(op.x), y = accessor(op.y),
            copiesBits = tensors_[op.x].format == tensors_[op.y].format &&
                         tensors_[op.x].storage == tensors_[op.y].storage](Addresses at) {
        const int64_t channels = to[3], first = std::max<int64_t>(0, -op.left),
                      end = std::min(to[2], from[2] - op.left);
        const auto fillWithZeros = [&](int64_t start, int64_t stop) {
            std::fill(y.addressOf(at, start), y.addressOf(at, stop), std::byte{});
        };
        parallelRanges(y.size(), to[2] * channels, [&](int64_t, Range range) {
            const int64_t line = range.first / range.count, row = line % to[1] + op.top;
            if (row < 0 || row >= from[1] || first >= end) return fillWithZeros(range.first, range.first + range.count);
            const Range kept{((line / to[1] * from[1] + row) * from[2] + first + op.left) * channels,
                             (end - first) * channels};
            const int64_t start = range.first + first * channels;
            fillWithZeros(range.first, start);
            if (copiesBits) {
                std::copy(x.addressOf(at, kept.first), x.addressOf(at, kept.first + kept.count),
                          y.addressOf(at, start));
            } else {
                y.write(at, {start, kept.count}, x.read(at, kept, 0));
            }
            fillWithZeros(start + kept.count, range.first + range.count);
        });
    };
}

Executable KernelFactory::operator()(const Resample& op) const {
    const math::Resampler resampler(op, shape(op.x), shape(op.y));
    TapLists taps(shape(op.y)[1]);
    for (int64_t output = 0; output < resampler.outputs(); ++output) {
        resampler.forEachSource(output, [&](int64_t input, double weight) {
            taps[op.backward ? input : output].push_back({op.backward ? output : input, static_cast<float>(weight)});
        });
    }
    return [taps = std::move(taps), from = shape(op.x), x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        const int64_t length = std::ssize(taps), inner = from[2], sliceSize = from[1] * inner;
        forEachBand(from[0], length, inner, [&](int64_t outer, Range lines) {
            const Range range{(outer * length + lines.first) * inner, lines.count * inner};
            const float* const in = x.read(at, {outer * sliceSize, sliceSize}, 0);
            float* const out = y.outputBuffer(at, range, 1);
            withChannels(inner, [&](auto count) { resampleLines(taps, lines, count, in, out); });
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Warp& op) const {
    return WarpKernel(op, tensors_);
}

}  // namespace mantissa::cpu
