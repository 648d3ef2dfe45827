#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// What every loss kernel reads and writes.
template <class T>
struct LossOperands {
    Loss op;
    const StepScalars* stepScalars;
    RowMask rows;
    In x, target;
    Out dx;

    /// Returns what the derivative of one row's loss is multiplied by.
    MANTISSA_PORTABLE T gradientFactor() const {
        return static_cast<T>(op.weight * stepScalars->lossScale / rows.validRowCount());
    }
};

/// A loss such as the mean squared error, as a reduction of all its elements to one output.
template <class T>
struct ElementwiseLossKernel {
    using Sum = math::RowScore;

    LossOperands<T> loss;
    Sum* score;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        const T factor = loss.gradientFactor();
        Sum total;
        for (const Index i : indices) {
            const auto prediction = loss.x.template get<T>(i), target = loss.target.template get<T>(i);
            T gradient = 0;
            const math::LossRow<T> row{&prediction, &target, &gradient, 1};
            total += loss.rows.isValid(i) ? math::scoreRow(loss.op.function, row)
                                          : math::scoreMaskedRow(loss.op.function, row);
            if (loss.dx.exists()) loss.dx.set(i, gradient * factor);
        }
        return total;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& total) const { *score = total.mean(loss.rows.rows); }
};

/// The formulas of math::categoricalCrossentropy() and math::scoreMaskedRow(), with many threads for each row.
template <class T>
struct CrossentropyKernel {
    LossOperands<T> loss;
    math::RowScore* rowScores;

    /// What the passes over one row share.
    struct RowState {
        Index label, width;
        FirstMaximum<T> top;
        /// If the row is masked, its loss and gradient are multiplied by 0.
        T factor;
    };

    template <class Row>
    MANTISSA_PORTABLE void operator()(const Row& row) const {
        const bool isValid = loss.rows.isValid(row.index);
        if (!isValid && !(function().multipliesByZero && hasNonFinite(row))) {
            row.once([&] { rowScores[row.index] = {}; });
            if (loss.dx.exists()) row.forEach([&](const PackPosition& at) { loss.dx.put(at.elements, Pack<T>{}); });
            return;
        }
        const RowState state{isSparse() ? sparseLabel(row.index) : firstMaximum(row, loss.target).position, row.width,
                             firstMaximum(row, loss.x), isValid ? loss.gradientFactor() : 0};
        const T value = function().fromLogits ? fromLogits(row, state) : fromProbabilities(row, state);
        const bool isRight = state.top.position == state.label && state.top.value == state.top.value;
        row.once([&] {
            rowScores[row.index] = isValid
                                       ? math::RowScore{.loss = value, .accuracy = isRight ? 1.0 : 0.0, .counted = 1}
                                       : math::RowScore{.loss = 0 * value};
        });
    }

    template <class Row>
    MANTISSA_PORTABLE T fromLogits(const Row& row, const RowState& state) const {
        const T top = state.top.value;
        const Index predicted = state.top.position;
        const SumPair<T> sums = sumOver(row, state, [&](Index column, T x, T target) {
            return SumPair<T>{column == predicted ? 0 : math::expOfMinus(top - x), target};
        });
        const T others = (top - top) + sums.first, mass = sums.second, logTotal = std::log1p(others),
                share = 1 / (1 + others);
        return finishRow(row, state, [&](Index column, T x, T target) {
            return math::ElementLoss<T>{math::timesTarget(function(), target, logTotal - (x - top)),
                                        column == predicted ? ((mass - target) - target * others) * share
                                                            : math::expOfMinus(top - x) * share * mass - target};
        });
    }

    template <class Row>
    MANTISSA_PORTABLE T fromProbabilities(const Row& row, const RowState& state) const {
        const T total = sumOver(row, state, [](Index, T x, T) { return x; });
        const T mass =
            sumOver(row, state, [&](Index, T x, T target) { return math::isClipped(x / total) ? 0 : target; });
        return finishRow(row, state, [&](Index, T x, T target) {
            return math::ElementLoss<T>{-target * std::log(math::clippedProbability(x / total)),
                                        mass / total - (math::isClipped(x / total) ? 0 : target / x)};
        });
    }

    /// Returns the sum of termOf(column, prediction, target) over a row.
    template <class Row, class TermOf>
    MANTISSA_PORTABLE auto sumOver(const Row& row, const RowState& state, const TermOf& termOf) const {
        return row.sum([&](const PackPosition& at) {
            const Pack<T> x = loss.x.template load<T>(at.elements), targets = targetsAt(at, state);
            return sumOverLanes(at.columns, [&](Index k) { return termOf(at.columns.first + k, x[k], targets[k]); });
        });
    }

    /// Writes each element's gradient, and returns the sum of their losses.
    template <class Row, class LossOf>
    MANTISSA_PORTABLE T finishRow(const Row& row, const RowState& state, const LossOf& lossOf) const {
        return row.sum([&](const PackPosition& at) {
            const Pack<T> x = loss.x.template load<T>(at.elements), targets = targetsAt(at, state);
            Pack<T> gradients{};
            const T sum = sumOverLanes(at.columns, [&](Index k) {
                const math::ElementLoss<T> element = lossOf(at.columns.first + k, x[k], targets[k]);
                gradients[k] = element.gradient * state.factor;
                return element.loss;
            });
            if (loss.dx.exists()) loss.dx.set(at.elements, gradients);
            return sum;
        });
    }

    /// Returns the targets after label smoothing.
    MANTISSA_INLINE Pack<T> targetsAt(const PackPosition& at, const RowState& state) const {
        const auto smoothing = static_cast<T>(function().labelSmoothing);
        const T floor = smoothing / static_cast<T>(state.width);
        const Pack<T> given = isSparse() ? Pack<T>::of([&](Index k) { return T(at.columns.first + k == state.label); })
                                         : loss.target.template load<T>(at.elements);
        return Pack<T>::of([&](Index k) { return given[k] * (1 - smoothing) + floor; });
    }

    /// A label that is not a class matches no column.
    MANTISSA_PORTABLE Index sparseLabel(Index row) const {
        const auto label = loss.target.template get<double>(row);
        return label > -1 && label < 0x1p31 ? static_cast<Index>(label) : ~Index{0};
    }

    template <class Row>
    MANTISSA_PORTABLE static FirstMaximum<T> firstMaximum(const Row& row, const In& tensor) {
        return row.sum([&](const PackPosition& at) {
            const Pack<T> values = tensor.load<T>(at.elements);
            return sumOverLanes(at.columns, [&](Index k) { return FirstMaximum<T>{values[k], at.columns.first + k}; });
        });
    }

    template <class Row>
    MANTISSA_PORTABLE bool hasNonFinite(const Row& row) const {
        const T zeros = row.sum([&](const PackPosition& at) {
            const Pack<T> x = loss.x.template load<T>(at.elements),
                          targets = loss.target.template loadBroadcast<T>(isSparse() ? Span{at.row, 1} : at.elements,
                                                                          isSparse() ? 0 : 1);
            return sumOverLanes(at.columns, [&](Index k) { return 0 * x[k] + 0 * targets[k]; });
        });
        return zeros != 0;
    }

    MANTISSA_INLINE const FusedLoss& function() const { return loss.op.function; }
    MANTISSA_INLINE bool isSparse() const { return function().kind == FusedLossKind::SparseCrossentropy; }
};

/// Averages the rows' scores.
struct MeanScoreKernel {
    using Sum = math::RowScore;

    Index rows;
    const Sum* rowScores;
    Sum* score;

    MANTISSA_PORTABLE Sum operator()(Index, IndexRange indices) const {
        Sum total;
        for (const Index row : indices) total += rowScores[row];
        return total;
    }
    MANTISSA_PORTABLE void finish(Index, const Sum& total) const { *score = total.mean(rows); }
};

}  // namespace mantissa::gpu
