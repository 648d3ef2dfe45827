#pragma once

#include "engine/backends/gpu/kernels/sliding_window.h"

namespace mantissa::gpu {

/// Max, average or sum pooling, with a row for each output pixel. `argmax`, if given, receives the tap of each window's
/// maximum.
template <class T>
struct PoolKernel {
    PoolKind kind;
    WindowGeometry window;
    Index channels;
    In x;
    Out y;
    Destination argmax;
    FloatRounder sumRounder;

    MANTISSA_PORTABLE void operator()(const PackPosition& pack) const {
        const NhwcIndex at = window.outputIndex(pack.row, 1);
        const WindowAxisGeometry &rows = window.rows, &columns = window.columns;
        const int32_t firstRow = rows.firstTap(at.row), endRow = rows.endTap(at.row),
                      firstColumn = columns.firstTap(at.column), endColumn = columns.endTap(at.column);
        Pack<T> pooled{};
        Pack<int32_t> bestTaps = Pack<int32_t>::filled(-1);
        for (int32_t i = firstRow; i < endRow; ++i) {
            for (int32_t j = firstColumn; j < endColumn; ++j) {
                const Index pixel = window.inputPixel(at.image, rows.inputAt(at.row, i), columns.inputAt(at.column, j));
                const Pack<T> values = x.load<T>(pack.columns + pixel * channels);
                if (kind == PoolKind::Max) {
                    forEachLane<T>([&](Index k) {
                        if (bestTaps[k] >= 0 && !math::isNewMax(values[k], pooled[k])) return;
                        pooled[k] = values[k];
                        bestTaps[k] = i * columns.size + j;
                    });
                } else {
                    pooled += values;
                }
                if (kind == PoolKind::Sum)
                    forEachLane<T>([&](Index k) { pooled[k] = sumRounder.nearest(static_cast<float>(pooled[k])); });
            }
        }
        const auto taps = static_cast<T>((endRow - firstRow) * (endColumn - firstColumn));
        if (kind == PoolKind::Average) forEachLane<T>([&](Index k) { pooled[k] /= taps; });
        y.set(pack.elements, pooled);
        if (argmax.exists()) argmax.put(pack.elements, bestTaps);
    }
};

/// Each pixel of dx gathers from the windows that cover it, so no two threads write the same element.
template <class T>
struct PoolGradKernel {
    PoolKind kind;
    WindowGeometry window;
    Index channels;
    In dy, argmax;
    Out dx;

    MANTISSA_PORTABLE void operator()(const PackPosition& pack) const {
        const NhwcIndex at = window.inputIndex(pack.row, 1);
        const int32_t firstColumn = window.columns.firstOutput(at.column),
                      endColumn = window.columns.endOutput(at.column);
        Pack<T> sum{};
        for (int32_t row = window.rows.firstOutput(at.row), endRow = window.rows.endOutput(at.row); row < endRow;
             ++row) {
            for (int32_t column = firstColumn; column < endColumn; ++column)
                sum += gradientFromWindow(at, pack.columns, row, column);
        }
        dx.set(pack.elements, sum);
    }

    MANTISSA_PORTABLE Pack<T> gradientFromWindow(const NhwcIndex& at, Span lanes, int32_t row, int32_t column) const {
        const WindowAxisGeometry &rows = window.rows, &columns = window.columns;
        const int32_t rowOffset = at.row - rows.inputAt(row, 0), columnOffset = at.column - columns.inputAt(column, 0);
        if (rowOffset % rows.dilation != 0 || columnOffset % columns.dilation != 0) return {};
        const Span span = lanes + window.outputPixel(at.image, row, column) * channels;
        const Pack<T> gradients = dy.load<T>(span);
        if (kind == PoolKind::Sum) return gradients;
        if (kind == PoolKind::Average) {
            const auto taps = static_cast<T>(window.tapsOver(row, column));
            return Pack<T>::of([&](Index k) { return gradients[k] / taps; });
        }
        const int32_t tap = rowOffset / rows.dilation * columns.size + columnOffset / columns.dilation;
        const Pack<int32_t> bestTaps = argmax.load<int32_t>(span);
        return Pack<T>::of([&](Index k) { return bestTaps[k] == tap ? gradients[k] : 0; });
    }
};

}  // namespace mantissa::gpu
