#include <utility>

#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// The geometry of pooling over one image, with loops over its windows. Pooling is not left to oneDNN, whose max
/// pooling swallows NaN.
struct PoolGeometry {
    Window window;
    int64_t height, width, channels, outputHeight, outputWidth;

    PoolGeometry(const Window& poolWindow, const Shape& input, const Shape& output)
        : window(poolWindow),
          height(input[1]),
          width(input[2]),
          channels(input[3]),
          outputHeight(output[1]),
          outputWidth(output[2]) {}

    Range inputRange(int64_t image) const { return {image * height * width * channels, height * width * channels}; }
    Range outputRange(int64_t image) const {
        return {image * outputHeight * outputWidth * channels, outputHeight * outputWidth * channels};
    }

    /// Whether the windows are 2 x 2 with stride 2 and no padding, which has a fast path.
    bool is2x2() const {
        const auto isHalved = [](const WindowAxis& axis) {
            return axis.size == 2 && axis.stride == 2 && axis.dilation == 1 && axis.padBefore == 0 &&
                   axis.padAfter == 0;
        };
        return isHalved(window.rows) && isHalved(window.columns);
    }

    /// The fast path for is2x2(): calls visit(offset of an output element, offsets of its four inputs).
    template <class Visit>
    void forEach2x2(Visit visit) const {
        vectorized([self = *this, line = width * channels, visit] {
            for (int64_t row = 0, output = 0; row < self.outputHeight; ++row) {
                for (int64_t column = 0; column < self.outputWidth; ++column, output += self.channels) {
                    const int64_t left = 2 * (row * line + column * self.channels), right = left + self.channels;
                    simdFor(self.channels, [=](int64_t c) {
                        visit(output + c, {left + c, right + c, left + line + c, right + line + c});
                    });
                }
            }
        });
    }

    /// Calls visit(offset of an output pixel, taps), where taps(f) calls f(tap, offset of its input pixel).
    template <class Visit>
    void forEachWindow(Visit visit) const {
        vectorized([self = *this, visit] {
            for (int64_t row = 0; row < self.outputHeight; ++row) {
                for (int64_t column = 0; column < self.outputWidth; ++column) {
                    visit((row * self.outputWidth + column) * self.channels, [&](const auto& onTap) {
                        self.window.forEachTap(row, column, self.height, self.width, [&](int64_t tap, int64_t pixel) {
                            onTap(static_cast<int32_t>(tap), pixel * self.channels);
                        });
                    });
                }
            }
        });
    }
};

/// A branch-free select by bit mask. The compiler turns a chain of conditionals into branches, and then cannot
/// vectorise the loop.
float selectBits(int32_t which, float ifOne, float ifZero) {
    return std::bit_cast<float>((std::bit_cast<int32_t>(ifOne) & -which) |
                                (std::bit_cast<int32_t>(ifZero) & (which - 1)));
}

void maxPool(const PoolGeometry& geometry, const float* in, float* out, int32_t* argmax) {
    if (geometry.is2x2()) {
        return geometry.forEach2x2([=](int64_t output, const std::array<int64_t, 4>& inputs) {
            const float a = in[inputs[0]], b = in[inputs[1]], c = in[inputs[2]], d = in[inputs[3]];
            const int32_t bWins = math::isNewMax(b, a) ? 1 : 0, dWins = math::isNewMax(d, c) ? 1 : 0;
            const float upper = selectBits(bWins, b, a), lower = selectBits(dWins, d, c);
            const int32_t lowerWins = math::isNewMax(lower, upper) ? 1 : 0;
            out[output] = selectBits(lowerWins, lower, upper);
            argmax[output] = bWins + ((2 + dWins - bWins) & -lowerWins);
        });
    }
    geometry.forEachWindow([=, channels = geometry.channels](int64_t output, const auto& taps) {
        float* const best = out + output;
        int32_t* const winner = argmax + output;
        bool first = true;
        taps([&](int32_t tap, int64_t input) {
            const float* const x = in + input;
            if (std::exchange(first, false)) {
                simdFor(channels, [=](int64_t c) {
                    best[c] = x[c];
                    winner[c] = tap;
                });
                return;
            }
            simdFor(channels, [=](int64_t c) {
                const float candidate = x[c], current = best[c];
                const int32_t currentTap = winner[c];
                const bool wins = math::isNewMax(candidate, current);
                best[c] = wins ? candidate : current;
                winner[c] = wins ? tap : currentTap;
            });
        });
    });
}

void averagePool(const PoolGeometry& geometry, const float* in, float* out) {
    geometry.forEachWindow([=, channels = geometry.channels](int64_t output, const auto& taps) {
        float* const sum = out + output;
        float count = 0;
        simdFor(channels, [=](int64_t c) { sum[c] = 0; });
        taps([&](int32_t, int64_t input) {
            simdFor(channels, [=](int64_t c) { sum[c] += in[input + c]; });
            ++count;
        });
        simdFor(channels, [=](int64_t c) { sum[c] /= count; });
    });
}

void sumPool(const PoolGeometry& geometry, const FloatRounder& rounder, const float* in, float* out) {
    geometry.forEachWindow([=, channels = geometry.channels](int64_t output, const auto& taps) {
        float* const sum = out + output;
        simdFor(channels, [=](int64_t c) { sum[c] = 0; });
        taps([&](int32_t, int64_t input) {
            simdFor(channels, [=](int64_t c) { sum[c] = rounder.nearest(sum[c] + in[input + c]); });
        });
    });
}

void maxPoolBackward(const PoolGeometry& geometry, const float* dy, const int32_t* argmax, float* dx) {
    if (!geometry.is2x2() || geometry.height % 2 + geometry.width % 2 > 0)
        std::fill_n(dx, geometry.inputRange(0).count, 0.0F);
    if (geometry.is2x2()) {
        return geometry.forEach2x2([=](int64_t output, const std::array<int64_t, 4>& inputs) {
            const float gradient = dy[output];
            const int32_t winner = argmax[output];
#pragma GCC unroll 4
            for (int32_t tap = 0; tap < 4; ++tap) dx[inputs[tap]] = selectBits(winner == tap ? 1 : 0, gradient, 0);
        });
    }
    geometry.forEachWindow([=, channels = geometry.channels](int64_t output, const auto& taps) {
        taps([&](int32_t tap, int64_t input) {
            simdFor(channels, [=](int64_t c) {
                const float gradient = dy[output + c];
                dx[input + c] += argmax[output + c] == tap ? gradient : 0.0F;
            });
        });
    });
}

void sumPoolBackward(const PoolGeometry& geometry, bool averages, const float* dy, float* dx) {
    std::fill_n(dx, geometry.inputRange(0).count, 0.0F);
    geometry.forEachWindow([=, channels = geometry.channels](int64_t output, const auto& taps) {
        float count = 0;
        taps([&](int32_t, int64_t) { count = averages ? count + 1 : 1; });
        taps([&](int32_t, int64_t input) {
            simdFor(channels, [=](int64_t c) { dx[input + c] += dy[output + c] / count; });
        });
    });
}

}  // namespace

Executable KernelFactory::operator()(const Pool& op) const {
    const PoolGeometry geometry(op.window, shape(op.x), shape(op.y));
    return [=, images = shape(op.x)[0], x = accessor(op.x), y = accessor(op.y)](Addresses at) {
        parallelFor(images, geometry.inputRange(0).count, [&](int64_t, int64_t image) {
            const Range range = geometry.outputRange(image);
            const float* const in = x.read(at, geometry.inputRange(image), 0);
            float* const out = y.outputBuffer(at, range, 1);
            if (op.kind == PoolKind::Average) {
                averagePool(geometry, in, out);
            } else if (op.kind == PoolKind::Sum) {
                sumPool(geometry, FloatRounder(op.sumFormat), in, out);
            } else if (op.argmax == kNoTensor) {
                maxPool(geometry, in, out, reinterpret_cast<int32_t*>(scratch(2, range.count)));
            } else {
                maxPool(geometry, in, out, reinterpret_cast<int32_t*>(at[op.argmax]) + range.first);
            }
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const PoolGrad& op) const {
    const PoolGeometry geometry(op.window, shape(op.dx), shape(op.dy));
    return [=, images = shape(op.dx)[0], dy = accessor(op.dy), dx = accessor(op.dx)](Addresses at) {
        parallelFor(images, geometry.inputRange(0).count, [&](int64_t, int64_t image) {
            const Range range = geometry.inputRange(image), pooled = geometry.outputRange(image);
            const float* const gradient = dy.read(at, pooled, 0);
            float* const out = dx.outputBuffer(at, range, 1);
            if (op.kind != PoolKind::Max) {
                sumPoolBackward(geometry, op.kind == PoolKind::Average, gradient, out);
            } else {
                maxPoolBackward(geometry, gradient, reinterpret_cast<const int32_t*>(at[op.argmax]) + pooled.first,
                                out);
            }
            dx.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
