#pragma once

// The losses' formulas, which every back end compiles. To add a loss, give it a LossKind, a struct like math::Huber and
// a case in withLoss(), and describe its settings in engine/project/losses.cpp.

#include <cstdint>
#include <vector>

#include "engine/ops/math/elementary_functions.h"
#include "engine/support/host_device.h"

namespace mantissa {

enum class LossKind {
    SparseCategoricalCrossentropy,
    CategoricalCrossentropy,
    BinaryCrossentropy,
    MeanSquaredError,
    MeanAbsoluteError,
    Huber,
};

/// Returns every LossKind, in order.
std::vector<LossKind> lossKinds();

/// What a loss compares predictions with. This decides the targets' shape, the metrics and how data is matched.
enum class LossTarget {
    ClassIndex,         // One integer for each row.
    ClassDistribution,  // A probability for each class, as in a one-hot row.
    Binary,             // An independent probability for each element.
    Real,               // Regression.
};

/// A loss and its hyperparameters.
struct LossFunction {
    LossKind kind = LossKind::MeanSquaredError;
    bool fromLogits = false;
    double labelSmoothing = 0;
    double delta = 1;  // Huber's.

    LossTarget target() const;
    bool isSparse() const { return target() == LossTarget::ClassIndex; }
    bool isCategorical() const { return isSparse() || target() == LossTarget::ClassDistribution; }
    bool isBinary() const { return target() == LossTarget::Binary; }
    bool isClassification() const { return target() != LossTarget::Real; }
    /// Whether the loss reads `fromLogits`. Only then may the planner give it the logits in place of probabilities.
    bool acceptsLogits() const;
    /// Whether the loss is a mean of independent terms, one for each element, so that a row may be split up.
    bool isElementwise() const;
    /// Whether a negative prediction is outside the loss's domain, as when the loss takes its logarithm.
    bool needsPositivePredictions() const;

    bool operator==(const LossFunction&) const = default;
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

/// `sparse` says whether the target is a class index or a distribution.
template <class T>
MANTISSA_PORTABLE RowScore categoricalCrossentropy(const LossFunction& function, const LossRow<T>& row, bool sparse) {
    const T* const x = row.prediction;
    T* const dx = row.gradient;
    const int64_t label = sparse ? static_cast<int64_t>(row.target[0]) : firstMaximum(row.target, row.width);
    const int64_t predicted = firstMaximum(x, row.width);
    const auto smoothing = static_cast<T>(function.labelSmoothing);
    const auto targetAt = [&](int64_t i) {
        return (sparse ? T(i == label) : row.target[i]) * (1 - smoothing) + smoothing / static_cast<T>(row.width);
    };

    T loss = 0;
    T mass = 0;
    if (function.fromLogits) {
        // This is log-sum-exp. The largest term, 1, is kept out of the sum and added by log1p(), so that a confident
        // row keeps the digits of its small loss.
        const T top = x[predicted];
        for (int64_t i = 0; i < row.width; ++i) dx[i] = expOfMinus(top - x[i]);
        T others = top - top;  // NaN for an infinite logit.
        for (int64_t i = 0; i < row.width; ++i) others += i == predicted ? 0 : dx[i];
        const T logTotal = std::log1p(others);
        for (int64_t i = 0; i < row.width; ++i) {
            loss += gatedMultiply(targetAt(i), logTotal - (x[i] - top));
            mass += targetAt(i);
        }
        for (int64_t i = 0; i < row.width; ++i) dx[i] = dx[i] / (1 + others) * mass - targetAt(i);
        dx[predicted] = ((mass - targetAt(predicted)) - targetAt(predicted) * others) / (1 + others);
    } else {
        T total = 0;
        for (int64_t i = 0; i < row.width; ++i) total += x[i];
        for (int64_t i = 0; i < row.width; ++i) {
            loss -= targetAt(i) * std::log(clippedProbability(x[i] / total));
            mass += isClipped(x[i] / total) ? 0 : targetAt(i);
        }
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

// Each element-wise loss is a struct with one function, of(function, prediction, target). Elementwise averages it.

struct BinaryCrossentropy {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const LossFunction& function, T x, T target) {
        const auto smoothing = static_cast<T>(function.labelSmoothing);
        const T t = target * (1 - smoothing) + smoothing / 2;
        if (function.fromLogits) {
            return {gatedMultiply(t, softplus(-x)) + gatedMultiply(1 - t, softplus(x)),
                    (1 - t) * sigmoid(x) - t * sigmoid(-x)};
        }
        const T p = clippedProbability(x);
        return {-t * std::log(p) - (1 - t) * std::log1p(-p), isClipped(x) ? T(0) : (1 - t) / (1 - p) - t / p};
    }
};

struct SquaredError {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const LossFunction&, T x, T target) {
        const T error = x - target;
        return {error * error, 2 * error};
    }
};

struct AbsoluteError {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const LossFunction&, T x, T target) {
        const T error = x - target;
        return {std::abs(error), absDerivative(error)};
    }
};

struct Huber {
    template <class T>
    MANTISSA_PORTABLE static ElementLoss<T> of(const LossFunction& function, T x, T target) {
        const T error = x - target, size = std::abs(error), delta = static_cast<T>(function.delta);
        if (size <= delta) return {error * error / 2, error};
        return {delta * (size - delta / 2), delta * absDerivative(error)};
    }
};

/// What the rest of the program must know about a loss. See the methods of LossFunction.
struct LossTraits {
    LossTarget target;
    bool acceptsLogits;
    bool isElementwise;
};

// withLoss() yields a struct with the members of Elementwise. A loss that couples the elements of a row needs such a
// struct of its own, like Crossentropy.

/// The mean over a row of an element-wise loss.
template <class Formula, LossTarget Target = LossTarget::Real, bool AcceptsLogits = false>
struct Elementwise {
    MANTISSA_PORTABLE static LossTraits traits() { return {Target, AcceptsLogits, /*isElementwise=*/true}; }

    template <class T>
    MANTISSA_PORTABLE RowScore score(const LossFunction& function, const LossRow<T>& row) const {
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
};

template <LossTarget Target>
struct Crossentropy {
    MANTISSA_PORTABLE static LossTraits traits() { return {Target, /*acceptsLogits=*/true, /*isElementwise=*/false}; }

    template <class T>
    MANTISSA_PORTABLE RowScore score(const LossFunction& function, const LossRow<T>& row) const {
        return categoricalCrossentropy(function, row, Target == LossTarget::ClassIndex);
    }
};

/// The one dispatch on LossKind: calls `use` with the loss of that kind.
template <class Use>
MANTISSA_PORTABLE void withLoss(LossKind kind, const Use& use) {
    switch (kind) {
        case LossKind::SparseCategoricalCrossentropy: return use(Crossentropy<LossTarget::ClassIndex>{});
        case LossKind::CategoricalCrossentropy: return use(Crossentropy<LossTarget::ClassDistribution>{});
        case LossKind::BinaryCrossentropy:
            return use(Elementwise<BinaryCrossentropy, LossTarget::Binary, /*AcceptsLogits=*/true>{});
        case LossKind::MeanSquaredError: return use(Elementwise<SquaredError>{});
        case LossKind::MeanAbsoluteError: return use(Elementwise<AbsoluteError>{});
        case LossKind::Huber: return use(Elementwise<Huber>{});
    }
}

/// Returns one row's loss and metrics, and writes the row's gradient.
template <class T>
MANTISSA_PORTABLE RowScore scoreRow(const LossFunction& function, const LossRow<T>& row) {
    RowScore score;
    withLoss(function.kind, [&](const auto& loss) { score = loss.score(function, row); });
    return score;
}

MANTISSA_PORTABLE inline LossTraits lossTraits(LossKind kind) {
    LossTraits traits{};
    withLoss(kind, [&](auto loss) { traits = decltype(loss)::traits(); });
    return traits;
}

}  // namespace math

inline LossTarget LossFunction::target() const {
    return math::lossTraits(kind).target;
}

inline bool LossFunction::acceptsLogits() const {
    return math::lossTraits(kind).acceptsLogits;
}

inline bool LossFunction::isElementwise() const {
    return math::lossTraits(kind).isElementwise;
}

}  // namespace mantissa
