#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Copies a region between tensors of any strides and storage. It serves to concatenate, slice, transpose, pad and
/// crop.
template <class T>
struct StridedCopyKernel {
    struct Axis {
        Index size;
        Index fromStride, toStride;
        /// Position p of the region reads position p × step + shift of the source, or zero if that is outside `extent`.
        int32_t shift;
        Index extent, step;
    };

    std::array<Axis, kMaxRank> axes;  // The innermost first.
    Index rank;
    Index fromStart, toStart;  // A negative stride is represented by unsigned wraparound.
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            Index from = fromStart, to = toStart;
            bool inside = true;
            for (Index a = 0, rest = i; a < rank; rest /= axes[a++].size) {
                const Index position = rest % axes[a].size,
                            source = position * axes[a].step + axes[a].shift;  // Below 0, it wraps past the extent.
                inside = inside && source < axes[a].extent;
                from += source * axes[a].fromStride;
                to += position * axes[a].toStride;
            }
            y.set(to, inside ? x.get<T>(from) : T(0));
        }
    }
};

}  // namespace mantissa::gpu
