#pragma once

#include "engine/backends/gpu/kernels/forms.h"
#include "engine/ops/math/draws.h"
#include "engine/ops/math/resampler.h"
#include "engine/ops/math/warper.h"

namespace mantissa::gpu {

struct Drawing {
    Draw op;
    const StepScalars* now;
    Index count;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const StepScalars scalars = *now;
        for (const Index i : share) y.set(i, math::drawn(op, op.rowKey(scalars, i / count), i % count));
    }
};

template <class T>
struct ResampleKernel {
    math::Resampler resampler;
    bool backward;
    Index fromLength, toLength, inner;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index place = i / inner % toLength, start = i / inner / toLength * fromLength;
            T sum = 0;
            const auto take = [&](int64_t other, double weight) {
                sum += static_cast<T>(weight) * x.get<T>((start + static_cast<Index>(other)) * inner + i % inner);
            };
            backward ? resampler.forEachReader(place, take) : resampler.forEachSource(place, take);
            y.set(i, sum);
        }
    }
};

/// A Warp over images of known size.
template <class T>
struct Movement {
    math::Warper<T> warper;
    In amounts;
    Index amountsEach, sourcePixels, rows, columns, channels;

    MANTISSA_PORTABLE auto motionOf(Index image) const {
        return warper.motionOf(amounts.get<double>(image * amountsEach),
                               amounts.get<double>((image + 1) * amountsEach - 1));
    }
};

/// An index is a pixel of the result.
template <class T>
struct Moving {
    Movement<T> of;
    T fillValue;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index pixel : share) {
            const Index line = pixel / of.columns, image = line / of.rows;
            const auto motion = of.motionOf(image);
            for (Index c = 0; c < of.channels; ++c) {
                T sum = 0;
                of.warper.forEachSource(motion, line % of.rows, pixel % of.columns, [&](int32_t tap, T weight) {
                    sum += weight * (tap == math::Warper<T>::kOutside
                                         ? fillValue
                                         : x.get<T>((image * of.sourcePixels + tap) * of.channels + c));
                });
                y.set(pixel * of.channels + c, sum);
            }
        }
    }
};

/// An index is one channel of one image. Its thread adds to `sums` in order, since atomic additions would give other
/// bits in each run.
template <class T>
struct MovingBack {
    Movement<T> of;
    In dy;
    T* sums;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index plane : share) {
            const Index image = plane / of.channels, channel = plane % of.channels, pixels = of.rows * of.columns;
            const auto motion = of.motionOf(image);
            const auto sumAt = [&](Index pixel) -> T& {
                return sums[(image * of.sourcePixels + pixel) * of.channels + channel];
            };
            for (Index pixel = 0; pixel < of.sourcePixels; ++pixel) sumAt(pixel) = 0;
            for (Index pixel = 0; pixel < pixels; ++pixel) {
                const T given = dy.get<T>((image * pixels + pixel) * of.channels + channel);
                of.warper.forEachSource(motion, pixel / of.columns, pixel % of.columns, [&](int32_t tap, T weight) {
                    if (tap != math::Warper<T>::kOutside) sumAt(tap) += weight * given;
                });
            }
        }
    }
};

}  // namespace mantissa::gpu
