#pragma once

#include "engine/backends/gpu/kernels/sliding_window.h"

namespace mantissa::gpu {

/// Max, average or sum pooling. `argmax`, if given, receives the tap of each window's maximum.
template <class T>
struct PoolKernel {
    PoolKind kind;
    WindowGeometry window;
    Index channels;
    In x;
    Out y;
    int32_t* argmax;
    FloatRounder sumRounder;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index o : indices) {
            const NhwcIndex at = window.outputIndex(o, channels);
            const WindowAxisGeometry &rows = window.rows, &columns = window.columns;
            T sum = 0, best = 0;
            int32_t bestTap = -1;
            const int32_t firstColumn = columns.firstTap(at.column), endColumn = columns.endTap(at.column);
            for (int32_t i = rows.firstTap(at.row), endRow = rows.endTap(at.row); i < endRow; ++i) {
                for (int32_t j = firstColumn; j < endColumn; ++j) {
                    const T value = x.get<T>(
                        window.inputPixel(at.image, rows.inputAt(at.row, i), columns.inputAt(at.column, j)) * channels +
                        at.channel);
                    sum = kind == PoolKind::Sum ? sumRounder.nearest(static_cast<float>(sum + value)) : sum + value;
                    if (bestTap >= 0 && !math::isNewMax(value, best)) continue;
                    best = value;
                    bestTap = i * columns.size + j;
                }
            }
            if (kind == PoolKind::Average) sum /= static_cast<T>(window.tapsOver(at.row, at.column));
            y.set(o, kind == PoolKind::Max ? best : sum);
            if (argmax != nullptr) argmax[o] = bestTap;
        }
    }
};

/// Each element of dx gathers from the windows that cover it, so no two threads write the same element.
template <class T>
struct PoolGradKernel {
    PoolKind kind;
    WindowGeometry window;
    Index channels;
    In dy;
    const int32_t* argmax;
    Out dx;

    MANTISSA_PORTABLE void operator()(IndexRange indices) const {
        for (const Index i : indices) {
            const NhwcIndex at = window.inputIndex(i, channels);
            const int32_t firstColumn = window.columns.firstOutput(at.column),
                          endColumn = window.columns.endOutput(at.column);
            T sum = 0;
            for (int32_t row = window.rows.firstOutput(at.row), endRow = window.rows.endOutput(at.row); row < endRow;
                 ++row) {
                for (int32_t column = firstColumn; column < endColumn; ++column)
                    sum += gradientFromWindow(at, row, column);
            }
            dx.set(i, sum);
        }
    }

    MANTISSA_PORTABLE T gradientFromWindow(const NhwcIndex& at, int32_t row, int32_t column) const {
        const WindowAxisGeometry &rows = window.rows, &columns = window.columns;
        const int32_t rowOffset = at.row - rows.inputAt(row, 0), columnOffset = at.column - columns.inputAt(column, 0);
        if (rowOffset % rows.dilation != 0 || columnOffset % columns.dilation != 0) return 0;
        const Index o = window.outputPixel(at.image, row, column) * channels + at.channel;
        if (kind == PoolKind::Sum) return dy.get<T>(o);
        if (kind == PoolKind::Average) return dy.get<T>(o) / static_cast<T>(window.tapsOver(row, column));
        return argmax[o] == rowOffset / rows.dilation * columns.size + columnOffset / columns.dilation ? dy.get<T>(o)
                                                                                                       : T(0);
    }
};

}  // namespace mantissa::gpu
