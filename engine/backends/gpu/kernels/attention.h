#pragma once

#include "engine/backends/gpu/kernels/forms.h"
#include "engine/ops/math/attention.h"

namespace mantissa::gpu {

template <class T>
struct LineSums {
    Largest<T> top;
    T total = 0, expected = 0;
    Index seen = 0;

    MANTISSA_PORTABLE void operator+=(const LineSums& other) {
        top += other.top;
        total += other.total;
        expected += other.expected;
        seen += other.seen;
    }
};

/// A line is one query's scores, before they are scaled. Each stage finds one more of its LineSums.
template <class T>
struct WeighingLines {
    using Sum = LineSums<T>;
    enum Stage { Top, Total, Expected };

    Stage stage;
    math::AttentionParams sight;
    const T* scores;
    Sum* lines;
    const T* dweights = nullptr;  // As dropout leaves the weights.

    MANTISSA_PORTABLE T score(Index line, Index j) const {
        return scores[line * sight.keys + j] * static_cast<T>(sight.scale());
    }
    MANTISSA_PORTABLE T raised(Index line, Index j) const {
        return sight.sees(line, j) ? math::exp(score(line, j) - lines[line].top.value) : 0;
    }
    MANTISSA_PORTABLE T weight(Index line, Index j) const {
        return lines[line].seen > 0 ? raised(line, j) / lines[line].total : static_cast<T>(sight.blindWeight());
    }
    MANTISSA_PORTABLE T dweight(Index line, Index j) const {
        return dweights[line * sight.keys + j] * static_cast<T>(sight.kept(line, j));
    }

    MANTISSA_PORTABLE Sum operator()(Index line, Share share) const {
        Sum sum;
        for (const Index j : share) {
            if (stage == Top && sight.sees(line, j)) sum += {.top = {score(line, j)}, .seen = 1};
            if (stage == Total) sum.total += raised(line, j);
            if (stage == Expected) sum.expected += weight(line, j) * dweight(line, j);
        }
        return sum;
    }

    MANTISSA_PORTABLE void finish(Index line, const Sum& sum) const {
        if (stage == Top) lines[line] = {};
        lines[line] += sum;
    }
};

/// Replaces each score by its weight after dropout, and in the backward pass that weight's gradient by the score's.
template <class T>
struct AttentionSoftmaxKernel {
    WeighingLines<T> of;
    T *scores, *dscores;
    Out weights;

    MANTISSA_PORTABLE void operator()(Share share) const {
        const auto keys = static_cast<Index>(of.sight.keys);
        for (const Index i : share) {
            const Index line = i / keys, j = i % keys;
            const T weight = of.weight(line, j);
            if (weights.exists()) weights.set(i, weight);
            if (dscores != nullptr)
                dscores[i] = of.lines[line].seen == 0 ? 0
                                                      : weight * (of.dweight(line, j) - of.lines[line].expected) *
                                                            static_cast<T>(of.sight.scale());
            scores[i] = weight * static_cast<T>(of.sight.kept(line, j));
        }
    }
};

}  // namespace mantissa::gpu
