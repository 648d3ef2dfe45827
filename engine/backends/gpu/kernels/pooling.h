#pragma once

#include "engine/backends/gpu/kernels/sliding_window.h"

namespace mantissa::gpu {

template <class T>
struct Pooling {
    PoolKind kind;
    Sliding window;
    Index channels;
    In x;
    Out y;
    int32_t* winners;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index o : share) {
            const Spot at = window.outputSpot(o, channels);
            const Slide &rows = window.rows, &columns = window.columns;
            T sum = 0, best = 0;
            int32_t winner = -1;
            const int32_t firstColumn = columns.firstTap(at.column), endColumn = columns.endTap(at.column);
            for (int32_t i = rows.firstTap(at.row), endRow = rows.endTap(at.row); i < endRow; ++i) {
                for (int32_t j = firstColumn; j < endColumn; ++j) {
                    const T value = x.get<T>(
                        window.inputPixel(at.image, rows.inputAt(at.row, i), columns.inputAt(at.column, j)) * channels +
                        at.channel);
                    sum += value;
                    if (winner >= 0 && !math::beats(value, best)) continue;
                    best = value;
                    winner = i * columns.size + j;
                }
            }
            y.set(o, kind == PoolKind::Max ? best : sum / static_cast<T>(window.tapsOver(at.row, at.column)));
            if (winners != nullptr) winners[o] = winner;
        }
    }
};

/// Each element of dx gathers from the windows over it, so no two threads write one.
template <class T>
struct PoolingBack {
    PoolKind kind;
    Sliding window;
    Index channels;
    In dy;
    const int32_t* winners;
    Out dx;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Spot at = window.inputSpot(i, channels);
            const int32_t firstColumn = window.columns.firstOutput(at.column),
                          endColumn = window.columns.endOutput(at.column);
            T sum = 0;
            for (int32_t row = window.rows.firstOutput(at.row), endRow = window.rows.endOutput(at.row); row < endRow;
                 ++row) {
                for (int32_t column = firstColumn; column < endColumn; ++column) sum += fromWindow(at, row, column);
            }
            dx.set(i, sum);
        }
    }

    MANTISSA_PORTABLE T fromWindow(const Spot& at, int32_t row, int32_t column) const {
        const Slide &rows = window.rows, &columns = window.columns;
        const int32_t down = at.row - rows.inputAt(row, 0), across = at.column - columns.inputAt(column, 0);
        if (down % rows.dilation != 0 || across % columns.dilation != 0) return 0;
        const Index o = window.outputPixel(at.image, row, column) * channels + at.channel;
        if (kind == PoolKind::Average) return dy.get<T>(o) / static_cast<T>(window.tapsOver(row, column));
        return winners[o] == down / rows.dilation * columns.size + across / columns.dilation ? dy.get<T>(o) : T(0);
    }
};

}  // namespace mantissa::gpu
