#include <utility>

#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// The windows over one image.
struct Pooling {
    Window window;
    int64_t height, width, channels, outputHeight, outputWidth;

    Pooling(const Window& sliding, const Shape& input, const Shape& output)
        : window(sliding),
          height(input[1]),
          width(input[2]),
          channels(input[3]),
          outputHeight(output[1]),
          outputWidth(output[2]) {}

    Range inputOf(int64_t image) const { return {image * height * width * channels, height * width * channels}; }
    Range outputOf(int64_t image) const {
        return {image * outputHeight * outputWidth * channels, outputHeight * outputWidth * channels};
    }

    /// Whether they are the usual squares of two by two, side by side.
    bool halves() const {
        const auto isHalved = [](const WindowAxis& axis) {
            return axis.size == 2 && axis.stride == 2 && axis.dilation == 1 && axis.padBefore == 0 &&
                   axis.padAfter == 0;
        };
        return isHalved(window.rows) && isHalved(window.columns);
    }

    /// For those, calls visit(an element of the output, its four inputs).
    template <class Visit>
    void forEachSquare(Visit visit) const {
        vectorised([self = *this, line = width * channels, visit] {
            for (int64_t row = 0, output = 0; row < self.outputHeight; ++row) {
                for (int64_t column = 0; column < self.outputWidth; ++column, output += self.channels) {
                    const int64_t left = 2 * (row * line + column * self.channels), right = left + self.channels;
                    eachLane(self.channels, [=](int64_t c) {
                        visit(output + c, {left + c, right + c, left + line + c, right + line + c});
                    });
                }
            }
        });
    }

    /// Calls visit(offset of an output pixel, taps), where taps(f) calls f(tap, offset of its input pixel).
    template <class Visit>
    void forEachWindow(Visit visit) const {
        vectorised([self = *this, visit] {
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

/// By a mask: the compiler turns a chain of choices into branches, and then cannot vectorise it.
float chosen(int32_t which, float ifOne, float ifZero) {
    return std::bit_cast<float>((std::bit_cast<int32_t>(ifOne) & -which) |
                                (std::bit_cast<int32_t>(ifZero) & (which - 1)));
}

void poolMaxima(const Pooling& pooling, const float* in, float* out, int32_t* winners) {
    if (pooling.halves()) {
        return pooling.forEachSquare([=](int64_t output, const std::array<int64_t, 4>& inputs) {
            const float a = in[inputs[0]], b = in[inputs[1]], c = in[inputs[2]], d = in[inputs[3]];
            const int32_t bWins = math::beats(b, a) ? 1 : 0, dWins = math::beats(d, c) ? 1 : 0;
            const float upper = chosen(bWins, b, a), lower = chosen(dWins, d, c);
            const int32_t lowerWins = math::beats(lower, upper) ? 1 : 0;
            out[output] = chosen(lowerWins, lower, upper);
            winners[output] = bWins + ((2 + dWins - bWins) & -lowerWins);
        });
    }
    pooling.forEachWindow([=, channels = pooling.channels](int64_t output, const auto& taps) {
        float* const best = out + output;
        int32_t* const winner = winners + output;
        bool first = true;
        taps([&](int32_t tap, int64_t input) {
            const float* const x = in + input;
            if (std::exchange(first, false)) {
                eachLane(channels, [=](int64_t c) {
                    best[c] = x[c];
                    winner[c] = tap;
                });
                return;
            }
            eachLane(channels, [=](int64_t c) {
                const float candidate = x[c], holder = best[c];
                const int32_t holderTap = winner[c];
                const bool wins = math::beats(candidate, holder);
                best[c] = wins ? candidate : holder;
                winner[c] = wins ? tap : holderTap;
            });
        });
    });
}

void poolAverages(const Pooling& pooling, const float* in, float* out) {
    pooling.forEachWindow([=, channels = pooling.channels](int64_t output, const auto& taps) {
        float* const sum = out + output;
        float count = 0;
        eachLane(channels, [=](int64_t c) { sum[c] = 0; });
        taps([&](int32_t, int64_t input) {
            eachLane(channels, [=](int64_t c) { sum[c] += in[input + c]; });
            ++count;
        });
        eachLane(channels, [=](int64_t c) { sum[c] /= count; });
    });
}

void spreadToWinners(const Pooling& pooling, const float* dy, const int32_t* winners, float* dx) {
    if (!pooling.halves() || pooling.height % 2 + pooling.width % 2 > 0)
        std::fill_n(dx, pooling.inputOf(0).count, 0.0F);
    if (pooling.halves()) {
        return pooling.forEachSquare([=](int64_t output, const std::array<int64_t, 4>& inputs) {
            const float given = dy[output];
            const int32_t winner = winners[output];
            for (int32_t tap = 0; tap < 4; ++tap) dx[inputs[tap]] = winner == tap ? given : 0.0F;
        });
    }
    pooling.forEachWindow([=, channels = pooling.channels](int64_t output, const auto& taps) {
        taps([&](int32_t tap, int64_t input) {
            eachLane(channels, [=](int64_t c) {
                const float given = dy[output + c];
                dx[input + c] += winners[output + c] == tap ? given : 0.0F;
            });
        });
    });
}

void spreadEvenly(const Pooling& pooling, const float* dy, float* dx) {
    std::fill_n(dx, pooling.inputOf(0).count, 0.0F);
    pooling.forEachWindow([=, channels = pooling.channels](int64_t output, const auto& taps) {
        float count = 0;
        taps([&](int32_t, int64_t) { ++count; });
        taps([&](int32_t, int64_t input) {
            eachLane(channels, [=](int64_t c) { dx[input + c] += dy[output + c] / count; });
        });
    });
}

}  // namespace

Executable KernelMaker::operator()(const Pool& op) const {
    const Pooling pooling(op.window, shape(op.x), shape(op.y));
    return [=, images = shape(op.x)[0], x = port(op.x), y = port(op.y)](Addresses at) {
        parallelFor(images, pooling.inputOf(0).count, [&](int64_t, int64_t image) {
            const Range range = pooling.outputOf(image);
            const float* const in = x.read(at, pooling.inputOf(image), 0);
            float* const out = y.prepare(at, range, 1);
            if (op.kind == PoolKind::Average) {
                poolAverages(pooling, in, out);
            } else if (op.winners == kNoTensor) {
                poolMaxima(pooling, in, out, reinterpret_cast<int32_t*>(scratch(2, range.count)));
            } else {
                poolMaxima(pooling, in, out, reinterpret_cast<int32_t*>(at[op.winners]) + range.first);
            }
            y.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const PoolGrad& op) const {
    const Pooling pooling(op.window, shape(op.dx), shape(op.dy));
    return [=, images = shape(op.dx)[0], dy = port(op.dy), dx = port(op.dx)](Addresses at) {
        parallelFor(images, pooling.inputOf(0).count, [&](int64_t, int64_t image) {
            const Range range = pooling.inputOf(image), pooled = pooling.outputOf(image);
            const float* const given = dy.read(at, pooled, 0);
            float* const out = dx.prepare(at, range, 1);
            if (op.kind == PoolKind::Average) {
                spreadEvenly(pooling, given, out);
            } else {
                spreadToWinners(pooling, given, reinterpret_cast<const int32_t*>(at[op.winners]) + pooled.first, out);
            }
            dx.write(at, range, out);
        });
    };
}

}  // namespace mantissa::cpu
