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

        /// A position below 0 wraps round to past the extent.
        MANTISSA_PORTABLE Index sourceOf(Index position) const { return position * step + shift; }
    };

    std::array<Axis, kMaxRank> axes;  // The innermost first. Packs run along it, and its `toStride` is 1.
    Index rank;
    Index fromStart, toStart;  // A negative stride is represented by unsigned wraparound.
    In x;
    Out y;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        Index from = fromStart, to = toStart;
        bool inside = true;
        for (Index a = 1, rest = at.row; a < rank; rest /= axes[a++].size) {
            const Index position = rest % axes[a].size;
            inside = inside && axes[a].sourceOf(position) < axes[a].extent;
            from += axes[a].sourceOf(position) * axes[a].fromStride;
            to += position * axes[a].toStride;
        }
        y.set(at.columns + to, inside ? loadRow(from, at.columns) : Pack<T>{});
    }

    MANTISSA_PORTABLE Pack<T> loadRow(Index from, Span columns) const {
        const Axis& axis = axes[0];
        const Index first = axis.sourceOf(columns.first), stride = axis.step * axis.fromStride;
        if (first < axis.extent && axis.sourceOf(columns.first + columns.count - 1) < axis.extent) {
            const Span span{from + first * axis.fromStride, columns.count};
            return stride == 1 ? x.load<T>(span) : In::gather<T>(x, span, stride);
        }
        return Pack<T>::of([&](Index k) {
            const Index source = axis.sourceOf(columns.first + k);
            return k < columns.count && source < axis.extent ? x.get<T>(from + source * axis.fromStride) : 0;
        });
    }
};

}  // namespace mantissa::gpu
