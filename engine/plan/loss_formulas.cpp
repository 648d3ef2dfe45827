#include "engine/plan/loss_formulas.h"

#include <numbers>
#include <numeric>
#include <stdexcept>

#include "engine/ops/array_functions.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

class LossFormulas {
    using enum PointwiseFunction;

public:
    LossFormulas(const LossFunction& loss, const LossOperands& operands)
        : loss_(loss),
          x_(operands.predictions),
          y_(operands.targets),
          axes_(operands.axes),
          globalSum_(operands.globalSum) {}

    Expr run() const {
        switch (loss_.kind) {
            case LossKind::SparseCategoricalCrossentropy: return sparseCrossentropy();
            case LossKind::CategoricalCrossentropy: return crossentropy(smoothed(y_, classes()), logProbabilities());
            case LossKind::BinaryCrossentropy: return mean(binaryCrossentropy(), axes_);
            case LossKind::MeanSquaredError: return mean(squared(y_ - x_), axes_);
            case LossKind::MeanAbsoluteError: return mean(apply(Abs, y_ - x_), axes_);
            case LossKind::Huber: return mean(huber(x_ - y_), axes_);
            case LossKind::LogCosh: return mean(logCosh(x_ - y_), axes_);
            case LossKind::MeanAbsolutePercentageError: return 100 * mean(relativeError(), axes_);
            case LossKind::MeanSquaredLogarithmicError: return squaredLogarithmicError();
            case LossKind::Poisson: return mean(x_ - y_ * apply(Log, x_ + kEpsilon), axes_);
            case LossKind::CosineSimilarity: return negativeCosine();
            case LossKind::SparseCategoricalFocalCrossentropy: return categoricalFocal(oneHot());
            case LossKind::CategoricalFocalCrossentropy: return categoricalFocal(y_);
            case LossKind::BinaryFocalCrossentropy: return mean(binaryFocal(), axes_);
            case LossKind::KlDivergence: return klDivergence();
            case LossKind::Dice: return dice();
            case LossKind::Tversky: return tversky();
            case LossKind::Hinge: return mean(shortfall(), axes_);
            case LossKind::SquaredHinge: return mean(squared(shortfall()), axes_);
            case LossKind::CategoricalHinge: return categoricalHinge();
        }
        throw std::logic_error("not a LossKind");
    }

private:
    static constexpr double kEpsilon = math::kProbabilityMargin<double>;

    static Expr squared(const Expr& x) { return x * x; }
    static Expr clipped(const Expr& x, double highest) { return apply(Minimum, apply(Maximum, x, kEpsilon), highest); }
    static Expr softplusOf(const Expr& x) { return apply({Function::Softplus}, x); }

    int64_t classes() const { return x_.shape().back(); }

    Expr smoothed(const Expr& targets, int64_t choices) const {
        const double share = loss_.labelSmoothing;
        return share == 0 ? targets : targets * (1 - share) + share / static_cast<double>(choices);
    }

    Expr oneHot() const {
        std::vector<double> indices(classes());
        std::iota(indices.begin(), indices.end(), 0.0);
        const Expr labels = y_.widened();
        const Expr all(x_.program(), x_.program().constant(labels.resultType({classes()}), std::move(indices)));
        return where(apply(Equal, labels, all), x_.scalar(1), 0);
    }

    Expr shiftedLogits() const { return x_ - apply(StopGradient, amax(x_, axes_)); }
    Expr normalized(const Expr& x) const { return x / sum(x, axes_); }

    Expr clippedProbabilities() const {
        return clipped(normalized(loss_.fromLogits ? normalized(apply({Function::Exponential}, shiftedLogits())) : x_),
                       1 - kEpsilon);
    }

    Expr logProbabilities() const {
        if (!loss_.fromLogits) return apply(Log, clippedProbabilities());
        const Expr shifted = shiftedLogits();
        return shifted - apply(Log, sum(apply({Function::Exponential}, shifted), axes_));
    }

    Expr crossentropy(const Expr& targets, const Expr& logs) const { return -sum(targets * logs, axes_); }

    Expr sparseCrossentropy() const {
        const Expr logs = logProbabilities(), plain = crossentropy(oneHot(), logs);
        const double share = loss_.labelSmoothing;
        return share == 0 ? plain : (1 - share) * plain - share * mean(logs, axes_);
    }

    static Expr binaryCrossentropyOf(const Expr& targets, const Expr& probabilities) {
        const Expr p = clipped(probabilities, 1 - kEpsilon), ofYes = targets * apply(Log, p);
        return -(ofYes + (1 - targets) * apply(Log, 1 - p));
    }

    Expr binaryCrossentropy() const {
        const Expr targets = smoothed(y_, 2);
        if (!loss_.fromLogits) return binaryCrossentropyOf(targets, x_);
        const Expr ofYes = targets * softplusOf(-x_);
        return ofYes + (1 - targets) * softplusOf(x_);
    }

    Expr huber(const Expr& error) const {
        const Expr size = apply(Abs, error), delta = x_.scalar(loss_.delta);
        const Expr near = 0.5 * squared(error), far = delta * size - 0.5 * squared(delta);
        return where(apply(LessEqual, size, delta), near, far);
    }

    static Expr logCosh(const Expr& error) { return error + softplusOf(error * -2) - std::numbers::ln2; }

    Expr relativeError() const { return apply(Abs, (y_ - x_) / apply(Maximum, apply(Abs, y_), kEpsilon)); }

    /// Keras's epsilon is a float32 tensor here, which widens all that follows it.
    Expr squaredLogarithmicError() const {
        const auto logOf = [](const Expr& x) { return apply(Log, apply(Maximum, x.widened(), kEpsilon) + 1); };
        return mean(squared(logOf(x_) - logOf(y_)), axes_).castLike(x_.resultType({}));
    }

    Expr negativeCosine() const {
        const auto unit = [&](const Expr& x) {
            return x * apply(Rsqrt, apply(Maximum, sum(squared(x), axes_), kEpsilon * kEpsilon));
        };
        return -sum(unit(y_) * unit(x_), axes_);
    }

    Expr categoricalFocal(const Expr& targets) const {
        const Expr p = clippedProbabilities();
        Expr factor = apply(Power, 1 - p, loss_.gamma);
        if (const int64_t count = std::ssize(loss_.alpha); count > 0) {
            if (count != 1 && count != classes())
                refuse("the loss's alpha has {} values, but its output has {} classes.", count, classes());
            const Expr alpha(x_.program(), x_.program().constant(x_.widened().resultType({count}), loss_.alpha));
            factor = factor * alpha.castLike(x_.resultType({}));
        }
        return -sum(factor * (smoothed(targets, classes()) * apply(Log, p)), axes_);
    }

    Expr binaryFocal() const {
        const Expr targets = smoothed(y_, 2), p = loss_.fromLogits ? apply({Function::Sigmoid}, x_) : x_;
        const Expr entropy = binaryCrossentropyOf(targets, p), ofYes = targets * p;
        Expr focal = apply(Power, 1 - (ofYes + (1 - targets) * (1 - p)), loss_.gamma) * entropy;
        if (loss_.alpha.empty()) return focal;
        return (targets * loss_.alpha.front() + (1 - targets) * (1 - loss_.alpha.front())) * focal;
    }

    Expr klDivergence() const {
        const Expr targets = clipped(y_, 1);
        return sum(targets * apply(Log, targets / clipped(x_, 1)), axes_);
    }

    Expr dice() const {
        const Expr both = globalSum_(y_ * x_, axes_), wanted = globalSum_(y_, axes_), given = globalSum_(x_, axes_);
        return 1 - 2 * both / (wanted + given + kEpsilon);
    }

    Expr tversky() const {
        const Expr both = globalSum_(x_ * y_, axes_), falsePositives = globalSum_((1 - y_) * x_, axes_),
                   falseNegatives = globalSum_(y_ * (1 - x_), axes_);
        const double alpha = loss_.alpha.empty() ? 0.5 : loss_.alpha.front();
        return 1 - both / (both + falsePositives * alpha + falseNegatives * loss_.beta + kEpsilon);
    }

    /// A label of 0 stands for -1. Keras reads it so only in a batch of nothing but 0 and 1, and data with 0 among
    /// other labels is refused when it is loaded.
    Expr shortfall() const { return apply(Maximum, 1 - where(y_, y_, -1) * x_, 0); }

    Expr categoricalHinge() const {
        const Expr right = sum(y_ * x_, axes_), bestWrong = amax((1 - y_) * x_, axes_);
        return apply(Maximum, bestWrong - right + 1, 0);
    }

    const LossFunction& loss_;
    const Expr &x_, &y_;
    const std::vector<size_t>& axes_;
    const GlobalSum& globalSum_;
};

}  // namespace

Expr sampleLosses(const LossFunction& loss, const LossOperands& operands) {
    return LossFormulas(loss, operands).run();
}

}  // namespace mantissa
