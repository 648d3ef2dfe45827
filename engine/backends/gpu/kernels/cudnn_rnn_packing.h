#pragma once

// The way into and out of cuDNN's recurrent layers. Those take lengths from the host, where a captured step cannot
// change them. So each row's valid steps are packed to its front, and every row is given all the steps: the rest hold
// their state through saturated gates, or go unread.

#include "engine/backends/gpu/kernels/forms.h"

namespace mantissa::gpu {

struct PackedRows {
    Index rows, steps, units, gates;
    /// [rows, steps]: how many valid steps there are up to and with each, and which step each packed one is.
    int32_t *seen, *order;

    MANTISSA_PORTABLE Index width() const { return gates * units; }
    MANTISSA_PORTABLE Index upTo(Index row, Index step) const { return seen[row * steps + step]; }
    MANTISSA_PORTABLE Index before(Index row, Index step) const { return step == 0 ? 0 : upTo(row, step - 1); }
    MANTISSA_PORTABLE Index length(Index row) const { return upTo(row, steps - 1); }
    MANTISSA_PORTABLE Index stepOf(Index row, Index packed) const { return order[row * steps + packed]; }
};

/// A thread takes a row.
struct PackingRows {
    PackedRows packed;
    const int32_t* mask;
    int32_t* lengths;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index row : share) {
            const Index first = row * packed.steps;
            int32_t count = 0;
            for (Index step = 0; step < packed.steps; ++step) {
                if (mask[first + step] != 0) packed.order[first + count++] = static_cast<int32_t>(step);
                packed.seen[first + step] = count;
            }
            lengths[row] = static_cast<int32_t>(packed.steps);
        }
    }
};

/// Into weights that are 0. The input's matrices only pick each gate's sums, which are given ready made.
struct ArrangingWeights {
    PackedRows packed;
    std::array<int64_t, 4> inputMatrix, stateMatrix, stateBias;
    In kernel, bias;
    Out weights;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index units = packed.units, width = packed.width();
        for (const Index i : share) {
            const Index from = i / width, column = i % width, unit = column % units, ours = column / units;
            const Index gate = packed.gates == 3 && ours < 2 ? 1 - ours : ours;  // A GRU's first two change places.
            weights.set(static_cast<Index>(stateMatrix[gate]) + unit * units + from, kernel.get<float>(i));
            if (from > 0) continue;
            weights.set(static_cast<Index>(inputMatrix[gate]) + unit * width + column, 1.0F);
            weights.set(static_cast<Index>(stateBias[gate]) + unit, bias.getOr(column, 0.0F));
        }
    }
};

struct PackingSums {
    PackedRows packed;
    /// It saturates any gate. An infinity would too, but for the zeros of the matrices that pick.
    float huge;
    In projected;
    Out x;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index width = packed.width();
        for (const Index i : share) {
            const Index place = i / width / packed.rows, row = i / width % packed.rows, column = i % width;
            if (place >= packed.length(row)) {
                x.set(i, packed.gates == 3 ? 0 : column / packed.units == 1 ? huge : -huge);
                continue;
            }
            const auto sum = projected.get<float>((row * packed.steps + packed.stepOf(row, place)) * width + column);
            x.set(i, sum > huge ? huge : sum < -huge ? -huge : sum);
        }
    }
};

struct UnpackingStates {
    PackedRows packed;
    bool repeatsOutput;
    In y, firstH;
    Out sequence, feeds, lastH;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index units = packed.units;
        for (const Index i : share) {
            const Index row = i / units / packed.steps, step = i / units % packed.steps, own = row * units + i % units;
            const auto after = [&](Index count) {
                return count == 0 ? firstH.getOr(own, 0.0F) : y.get<float>((count - 1) * packed.rows * units + own);
            };
            const Index seen = packed.upTo(row, step), before = packed.before(row, step);
            if (sequence.exists()) sequence.set(i, seen > before || (repeatsOutput && seen > 0) ? after(seen) : 0);
            if (feeds.exists()) feeds.set(i, after(before));
            if (lastH.exists() && step + 1 == packed.steps) lastH.set(own, after(seen));
        }
    }
};

/// A GRU's reset gate, which the gradient of its recurrent product needs and cuDNN does not show.
struct Resetting {
    PackedRows packed;
    ElementFunction gate;
    In projected, sums, bias;
    float* resets;

    MANTISSA_PORTABLE void operator()(Share share) const {
        for (const Index i : share) {
            const Index column = packed.units + i % packed.units, at = i / packed.units * packed.width() + column;
            const float sum = sums.get<float>(at) + bias.getOr(column, 0.0F) + projected.get<float>(at);
            math::withCurve<float>(gate, [&](const auto& curve) { resets[i] = curve.value(sum); });
        }
    }
};

struct PackingGradients {
    PackedRows packed;
    bool repeatsOutput;
    In dsequence, dlastH;
    Out dy;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index units = packed.units;
        for (const Index i : share) {
            const Index place = i / units / packed.rows, row = i / units % packed.rows, length = packed.length(row);
            float sum = place + 1 == length ? dlastH.getOr(row * units + i % units, 0.0F) : 0;
            if (place < length) {
                const Index first = packed.stepOf(row, place),
                            next = place + 1 == length ? packed.steps : packed.stepOf(row, place + 1);
                for (Index step = first; step < (repeatsOutput ? next : first + 1); ++step)
                    sum += dsequence.getOr((row * packed.steps + step) * units + i % units, 0.0F);
            }
            dy.set(i, sum);
        }
    }
};

struct UnpackingGradients {
    PackedRows packed;
    In dx, dhx, dlastH;
    const float* resets;
    Out dprojected, dproduct, dfirstH;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const Index units = packed.units, width = packed.width();
        for (const Index i : share) {
            const Index row = i / width / packed.steps, step = i / width % packed.steps, column = i % width;
            const Index place = packed.before(row, step), own = row * units + column;
            const bool counts = packed.upTo(row, step) > place;
            const float dsum = counts ? dx.get<float>((place * packed.rows + row) * width + column) : 0;
            if (dprojected.exists()) dprojected.set(i, dsum);
            if (dproduct.exists())
                dproduct.set(i,
                             counts && column >= 2 * units ? dsum * resets[i / width * units + column % units] : dsum);
            if (dfirstH.exists() && step == 0 && column < units)
                dfirstH.set(own, (packed.length(row) == 0 ? dlastH : dhx).getOr(own, 0.0F));
        }
    }
};

}  // namespace mantissa::gpu
