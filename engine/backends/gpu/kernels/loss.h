#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Computes a loss and its gradient, as a reduction over the rows to one output. An element-wise loss, such as the mean
/// squared error, treats each element as a row.
template <class T>
struct LossKernel {
    using Sum = math::RowScore;

    Loss op;
    const StepScalars* stepScalars;
    RowMask rows;
    Index width, targetWidth;
    In x, target;
    T *predictions, *targets, *gradients;  // Scratch for every row, as math::scoreRow() takes it.
    Sum* score;
    Out dx;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        const auto factor = static_cast<T>(op.weight * stepScalars->lossScale / rows.validRowCount());
        Sum total;
        for (const Index row : indices) {
            const Index first = row * width, firstTarget = row * targetWidth;
            for (Index i = first; i < first + width; ++i) predictions[i] = x.get<T>(i);
            for (Index i = firstTarget; i < firstTarget + targetWidth; ++i) targets[i] = target.get<T>(i);
            const math::LossRow<T> values{predictions + first, targets + firstTarget, gradients + first, width};
            total +=
                rows.isValid(row) ? math::scoreRow(op.function, values) : math::scoreMaskedRow(op.function, values);
            for (Index i = first; dx.exists() && i < first + width; ++i) dx.set(i, gradients[i] * factor);
        }
        return total;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& total) const { *score = total.mean(rows.rows); }
};

}  // namespace mantissa::gpu
