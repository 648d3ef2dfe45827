#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"
#include "engine/ops/math/image_resize.h"
#include "engine/ops/math/image_warp.h"
#include "engine/ops/math/random_draws.h"

namespace mantissa::gpu {

/// Fills y [rows, count] with the random parameters of an augmentation.
struct RandomFillKernel {
    Draw op;
    const StepScalars* stepScalars;
    Index count;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        const StepScalars scalars = *stepScalars;
        for (const Index i : indices) y.set(i, math::drawValue(op, op.rowKey(scalars, i / count), i % count));
    }
};

/// Resizes along one axis by interpolation, or computes the gradient of that.
template <class T>
struct ResampleKernel {
    math::Resampler resampler;
    bool backward;
    Index fromLength, toLength, inner;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const Index position = i / inner % toLength, start = i / inner / toLength * fromLength;
            T sum = 0;
            const auto accumulate = [&](int64_t other, double weight) {
                sum += static_cast<T>(weight) * x.get<T>((start + static_cast<Index>(other)) * inner + i % inner);
            };
            backward ? resampler.forEachOutput(position, accumulate) : resampler.forEachSource(position, accumulate);
            y.set(i, sum);
        }
    }
};

/// A Warp with each image's transform parameters and the images' sizes.
template <class T>
struct WarpGeometry {
    math::Warper<T> warper;
    In parameters;
    Index parametersPerImage, sourcePixels, rows, columns, channels;

    MANTISSA_PORTABLE auto transformOf(Index image) const {
        return warper.affineMapFor(parameters.get<double>(image * parametersPerImage),
                                   parameters.get<double>((image + 1) * parametersPerImage - 1));
    }
};

/// Samples each image at transformed coordinates, like grid_sample. Each index is an output pixel.
template <class T>
struct WarpKernel {
    WarpGeometry<T> geometry;
    T fillValue;
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index pixel : indices) {
            const Index imageRow = pixel / geometry.columns, image = imageRow / geometry.rows;
            const auto transform = geometry.transformOf(image);
            for (Index c = 0; c < geometry.channels; ++c) {
                T sum = 0;
                geometry.warper.forEachSource(
                    transform, imageRow % geometry.rows, pixel % geometry.columns, [&](int32_t tap, T weight) {
                        sum += weight * (tap == math::Warper<T>::kOutside
                                             ? fillValue
                                             : x.get<T>((image * geometry.sourcePixels + tap) * geometry.channels + c));
                    });
                y.set(pixel * geometry.channels + c, sum);
            }
        }
    }
};

/// The gradient of a Warp's input. Each index is one channel of one image, which one thread scatters into `sums` in
/// order, since atomic additions would not be deterministic.
template <class T>
struct WarpGradKernel {
    WarpGeometry<T> geometry;
    In dy;
    T* sums;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index plane : indices) {
            const Index image = plane / geometry.channels, channel = plane % geometry.channels,
                        pixels = geometry.rows * geometry.columns;
            const auto transform = geometry.transformOf(image);
            const auto sumAt = [&](Index pixel) -> T& {
                return sums[(image * geometry.sourcePixels + pixel) * geometry.channels + channel];
            };
            for (Index pixel = 0; pixel < geometry.sourcePixels; ++pixel) sumAt(pixel) = 0;
            for (Index pixel = 0; pixel < pixels; ++pixel) {
                const T gradient = dy.get<T>((image * pixels + pixel) * geometry.channels + channel);
                geometry.warper.forEachSource(transform, pixel / geometry.columns, pixel % geometry.columns,
                                              [&](int32_t tap, T weight) {
                                                  if (tap != math::Warper<T>::kOutside) sumAt(tap) += weight * gradient;
                                              });
            }
        }
    }
};

}  // namespace mantissa::gpu
