#pragma once

// The commonest losses, each with its gradient and metrics in one pass. Every back end compiles these formulas. The
// planner composes all other losses from primitives.

#include <array>
#include <cstdint>

#include "engine/ops/math/elementary_functions.h"
#include "engine/support/host_device.h"

namespace mantissa {

enum class FusedLossKind {
    SparseCrossentropy,
    CategoricalCrossentropy,
    BinaryCrossentropy,
    SquaredError,
    AbsoluteError,
    Huber,
};

inline constexpr std::array kFusedLossKinds{FusedLossKind::SparseCrossentropy, FusedLossKind::CategoricalCrossentropy,
                                            FusedLossKind::BinaryCrossentropy, FusedLossKind::SquaredError,
                                            FusedLossKind::AbsoluteError,      FusedLossKind::Huber};

/// The formula of a Loss operation.
struct FusedLoss {
    FusedLossKind kind = FusedLossKind::SquaredError;
    bool fromLogits = false;
    double labelSmoothing = 0;
    double delta = 1;  // Huber's.
    /// Whether a masked row, or a term whose target is 0, is multiplied by 0 and not left out. An infinity there then
    /// gives NaN.
    bool multipliesByZero = false;

    bool isCrossentropy() const { return kind <= FusedLossKind::BinaryCrossentropy; }
    /// Whether the loss is a mean of independent terms, one for each element, so that a row may be split up.
    bool isElementwise() const { return kind >= FusedLossKind::BinaryCrossentropy; }
};

namespace math {

/// One row's loss and metrics, each a mean over the row.
struct RowScore {
    double loss = 0;
    double accuracy = 0;
    double absoluteError = 0;
    double squaredError = 0;
    /// In a sum, this is the number of unmasked rows. In a mean, it is their fraction of all rows.
    double counted = 0;

    MANTISSA_PORTABLE RowScore& operator+=(const RowScore& other) {
        loss += other.loss;
        accuracy += other.accuracy;
        absoluteError += other.absoluteError;
        squaredError += other.squaredError;
        counted += other.counted;
        return *this;
    }

    MANTISSA_PORTABLE RowScore times(double count) const {
        return {loss * count, accuracy * count, absoluteError * count, squaredError * count, counted * count};
    }

    MANTISSA_PORTABLE RowScore over(double count) const {
        return {loss / count, accuracy / count, absoluteError / count, squaredError / count, counted / count};
    }

    /// Turns a sum over the unmasked rows, out of `rows` in all, into their mean. It is zero if all are masked.
    MANTISSA_PORTABLE RowScore mean(double rows) const {
        RowScore result = counted == 0 ? RowScore{} : over(counted);
        result.counted = counted / rows;
        return result;
    }
};

/// One row of predictions. `target` has `width` values, or one class number under a sparse loss.
template <class T>
struct LossRow {
    const T* prediction;
    const T* target;
    T* gradient;  // Receives the derivative of the row's loss.
    int64_t width;
};

/// Keras keeps probabilities this far from 0 and 1.
template <class T>
inline constexpr T kProbabilityMargin = T(1e-7);

template <class T>
MANTISSA_PORTABLE T clippedProbability(T p) {
    return clamped(p, kProbabilityMargin<T>, 1 - kProbabilityMargin<T>);
}

template <class T>
MANTISSA_PORTABLE bool isClipped(T p) {
    return p < kProbabilityMargin<T> || p > 1 - kProbabilityMargin<T>;
}

template <class T>
MANTISSA_PORTABLE int64_t firstMaximum(const T* values, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; ++i) best = isNewMax(values[i], values[best]) ? i : best;
    return best;
}

template <class T>
MANTISSA_PORTABLE T timesTarget(const FusedLoss& function, T target, T term) {
    return function.multipliesByZero ? target * term : gatedMultiply(target, term);
}

/// Sums termAt(0) to termAt(count - 1) in blocks. One running sum in float would lose digits over a large vocabulary.
template <class TermAt>
MANTISSA_PORTABLE auto blockedSum(int64_t count, const TermAt& termAt) {
    constexpr int64_t kBlock = 128;
    using T = decltype(termAt(0));
    double total = 0;
    for (int64_t first = 0; first < count; first += kBlock) {
        T sum = 0;
        for (int64_t i = first; i < first + kBlock && i < count; ++i) sum += termAt(i);
        total += sum;
    }
    return static_cast<T>(total);
}

/// `sparse` says whether the target is a class index or a distribution.
template <class T>
MANTISSA_PORTABLE RowScore categoricalCrossentropy(const FusedLoss& function, const LossRow<T>& row, bool sparse) {
    const T* const x = row.prediction;
    T* const dx = row.gradient;
    const int64_t label = sparse ? static_cast<int64_t>(row.target[0]) : firstMaximum(row.target, row.width);
    const int64_t predicted = firstMaximum(x, row.width);
    const auto smoothing = static_cast<T>(function.labelSmoothing);
    const auto targetAt = [&](int64_t i) {
        return (sparse ? T(i == label) : row.target[i]) * (1 - smoothing) + smoothing / static_cast<T>(row.width);
    };
    const auto sum = [&](const auto& termAt) { return blockedSum(row.width, termAt); };

    T loss = 0;
    if (function.fromLogits) {
        // This is log-sum-exp. The largest term, 1, is kept out of the sum and added by log1p(), so that a confident
        // row keeps the digits of its small loss.
        const T top = x[predicted];
        for (int64_t i = 0; i < row.width; ++i) dx[i] = expOfMinus(top - x[i]);
        // The difference is NaN for an infinite logit.
        const T others = (top - top) + sum([&](int64_t i) { return i == predicted ? 0 : dx[i]; });
        const T logTotal = std::log1p(others), mass = sum(targetAt);
        loss = sum([&](int64_t i) { return timesTarget(function, targetAt(i), logTotal - (x[i] - top)); });
        for (int64_t i = 0; i < row.width; ++i) dx[i] = dx[i] / (1 + others) * mass - targetAt(i);
        dx[predicted] = ((mass - targetAt(predicted)) - targetAt(predicted) * others) / (1 + others);
    } else {
        const T total = sum([&](int64_t i) { return x[i]; });
        const T mass = sum([&](int64_t i) { return isClipped(x[i] / total) ? 0 : targetAt(i); });
        loss = sum([&](int64_t i) { return -targetAt(i) * std::log(clippedProbability(x[i] / total)); });
        for (int64_t i = 0; i < row.width; ++i)
            dx[i] = mass / total - (isClipped(x[i] / total) ? 0 : targetAt(i) / x[i]);
    }
    return {.loss = loss, .accuracy = predicted == label && x[predicted] == x[predicted] ? 1.0 : 0.0, .counted = 1};
}

/// The loss of one element, and its derivative with respect to the prediction.
template <class T>
struct ElementLoss {
    T loss;
    T gradient;
};

/// The derivative of |x|: 0 at 0, and NaN at NaN.
template <class T>
MANTISSA_PORTABLE T absDerivative(T x) {
    return x > 0 ? T(1) : (x < 0 ? T(-1) : x);
}

// Each element-wise loss is a struct with one function, of(function, prediction, target).

struct BinaryCrossentropy {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const FusedLoss& function, T x, T target) {
        const auto smoothing = static_cast<T>(function.labelSmoothing);
        const T t = target * (1 - smoothing) + smoothing / 2;
        if (function.fromLogits) {
            return {timesTarget(function, t, softplus(-x)) + timesTarget(function, 1 - t, softplus(x)),
                    (1 - t) * sigmoid(x) - t * sigmoid(-x)};
        }
        const T p = clippedProbability(x);
        return {-t * std::log(p) - (1 - t) * std::log1p(-p), isClipped(x) ? T(0) : (1 - t) / (1 - p) - t / p};
    }
};

struct SquaredError {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const FusedLoss&, T x, T target) {
        const T error = x - target;
        return {error * error, 2 * error};
    }
};

struct AbsoluteError {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const FusedLoss&, T x, T target) {
        const T error = x - target;
        return {std::abs(error), absDerivative(error)};
    }
};

struct Huber {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const FusedLoss& function, T x, T target) {
        const T error = x - target, size = std::abs(error), delta = static_cast<T>(function.delta);
        if (size <= delta) return {error * error / 2, error};
        return {delta * (size - delta / 2), delta * absDerivative(error)};
    }
};

/// The mean over a row of an element-wise loss.
template <class Formula, class T>
MANTISSA_PORTABLE RowScore elementwiseScore(const FusedLoss& function, const LossRow<T>& row) {
    const auto width = static_cast<double>(row.width);
    const T boundary = function.fromLogits ? T(0) : T(0.5);
    RowScore sum{.counted = width};
    for (int64_t i = 0; i < row.width; ++i) {
        const T x = row.prediction[i];
        const T error = x - row.target[i];
        const auto [loss, gradient] = Formula::of(function, x, row.target[i]);
        row.gradient[i] = gradient / static_cast<T>(width);
        sum.loss += loss;
        sum.accuracy += (row.target[i] > T(0.5) ? x > boundary : x <= boundary) ? 1 : 0;
        sum.absoluteError += std::abs(error);
        sum.squaredError += static_cast<double>(error) * error;
    }
    return sum.over(width);
}

/// Returns one row's loss and metrics, and writes the row's gradient.
template <class T>
MANTISSA_PORTABLE RowScore scoreRow(const FusedLoss& function, const LossRow<T>& row) {
    switch (function.kind) {
        case FusedLossKind::SparseCrossentropy: return categoricalCrossentropy(function, row, true);
        case FusedLossKind::CategoricalCrossentropy: return categoricalCrossentropy(function, row, false);
        case FusedLossKind::BinaryCrossentropy: return elementwiseScore<BinaryCrossentropy>(function, row);
        case FusedLossKind::SquaredError: return elementwiseScore<SquaredError>(function, row);
        case FusedLossKind::AbsoluteError: return elementwiseScore<AbsoluteError>(function, row);
        case FusedLossKind::Huber: break;
    }
    return elementwiseScore<Huber>(function, row);
}

/// As scoreRow(), for a row that is masked. Its loss and gradient are 0, or NaN if a value that is not finite is
/// multiplied by 0.
template <class T>
MANTISSA_PORTABLE RowScore scoreMaskedRow(const FusedLoss& function, const LossRow<T>& row) {
    const int64_t targetWidth = function.kind == FusedLossKind::SparseCrossentropy ? 1 : row.width;
    int32_t notFinite = 0;
    if (function.multipliesByZero) {
        for (int64_t i = 0; i < row.width; ++i) notFinite += 0 * row.prediction[i] == 0 ? 0 : 1;
        for (int64_t i = 0; i < targetWidth; ++i) notFinite += 0 * row.target[i] == 0 ? 0 : 1;
    }
    const double loss = notFinite == 0 ? 0 : scoreRow(function, row).loss;
    for (int64_t i = 0; i < row.width; ++i) row.gradient[i] = notFinite == 0 ? T(0) : 0 * row.gradient[i];
    return {.loss = 0 * loss};
}

}  // namespace math
}  // namespace mantissa
