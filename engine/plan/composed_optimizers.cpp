#include "engine/plan/composed_optimizers.h"

#include <algorithm>
#include <stdexcept>

#include "engine/ops/array_functions.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

Expr flattened(const Expr& x) {
    return x.view({elementCount(x.shape())});
}

Expr rootOf(const Expr& x) {
    return apply(PointwiseFunction::Sqrt, x);
}

Expr sumOfSquaresOf(const Expr& x) {
    return sum(flattened(x * x), {0}).view({});
}

Expr rootMeanSquareOf(const Expr& x) {
    return rootOf(mean(flattened(x * x), {0}).view({}));
}

Expr largerOf(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Maximum, first, second);
}

Expr smallerOf(const Operand& first, const Operand& second) {
    return apply(PointwiseFunction::Minimum, first, second);
}

Expr raised(const Operand& base, const Operand& exponent) {
    return apply(PointwiseFunction::Power, base, exponent);
}

class UpdateComposer {
public:
    UpdateComposer(const OptimizerRule& rule, const UpdateOperands& operands)
        : rule_(rule),
          given_(operands),
          rate_(narrowed(operands.learningRate)),
          step_(narrowed(operands.iteration + 1)) {}

    /// Dozat's Adam with Nesterov momentum. The running product has a format of its own.
    ComposedUpdate nadam() const {
        const auto ramp = [](const Expr& step) { return 1 - 0.5 * raised(0.96, step); };
        const Expr& earlier = given_.slots[2];
        const Expr newProduct = earlier * rule_.beta1 * ramp((given_.iteration + 1).castLike(earlier.resultType({})));
        const Expr beta1 = rate_.scalar(rule_.beta1), beta2 = rate_.scalar(rule_.beta2), product = narrowed(newProduct);
        const Expr factor = beta1 * ramp(step_), nextFactor = beta1 * ramp(narrowed(given_.iteration + 2));
        const Expr nextCorrection = 1 - product * nextFactor, correction = 1 - product, share = 1 - factor;
        const Expr secondCorrection = 1 - raised(beta2, step_);

        const auto [first, second] = moments(1 - beta1, 1 - beta2);
        const Expr ahead = nextFactor * first / nextCorrection + share * narrowed(given_.gradient) / correction;
        return {-(ahead * rate_ / (rootOf(second / secondCorrection) + rule_.epsilon)), {first, second, newProduct}};
    }

    /// You and others' Adam, with each variable's update scaled to the norm of its weights.
    ComposedUpdate lamb() const {
        const Expr firstCorrection = 1 - raised(rule_.beta1, step_), secondCorrection = 1 - raised(rule_.beta2, step_);
        const auto [first, second] = moments(1 - rule_.beta1, 1 - rule_.beta2);
        const Expr update = first / firstCorrection / (rootOf(second / secondCorrection) + rule_.epsilon);
        const Expr weightNorm = rootOf(sumOfSquaresOf(decayedWeights())), updateNorm = rootOf(sumOfSquaresOf(update));
        const auto isPositive = [](const Expr& norm) { return apply(PointwiseFunction::Less, 0, norm); };
        const Expr ratio = where(isPositive(weightNorm), where(isPositive(updateNorm), weightNorm / updateNorm, 1), 1);
        return {-(ratio * rate_ * update), {first, second}};
    }

    /// Shazeer and Stern's Adafactor. Keras limits the rate to 1 / sqrt(step) whether or not relative_step is set.
    ComposedUpdate adafactor() const {
        const AdafactorSettings& settings = rule_.adafactor;
        const Expr size = largerOf(settings.minWeightScale, rootMeanSquareOf(decayedWeights()));
        const Expr rate = size * smallerOf(rate_, 1 / rootOf(step_));
        const Expr kept = 1 - raised(step_, settings.beta2Decay), taken = 1 - kept;
        const auto advance = [&](const Expr& slot, const Expr& latest) {
            return kept * slot.view(latest.shape()) + taken * latest;
        };
        const Expr gradient = narrowed(given_.gradient), squares = gradient * gradient + rule_.epsilon;
        const auto finish = [&](const Expr& meanSquare, std::vector<Expr> slots) {
            const Expr update = gradient / rootOf(meanSquare.view(gradient.shape()));
            const Expr excess = largerOf(1, rootMeanSquareOf(update) / settings.clipThreshold);
            return ComposedUpdate{-(rate * (update / excess)), std::move(slots)};
        };
        const Shape shape = gradient.shape();
        if (shape.size() < 2) {
            const Expr meanSquare = advance(given_.slots[0], squares);
            return finish(meanSquare, {meanSquare});
        }
        const Expr matrices = squares.view({elementCount(shape, 0, shape.size() - 2), shape.end()[-2], shape.back()});
        const Expr rows = advance(given_.slots[0], mean(matrices, {2}));
        const Expr columns = advance(given_.slots[1], mean(matrices, {1}));
        return finish(rows / mean(rows, {1}) * columns, {rows, columns});
    }

    /// Jordan and others' Muon. Keras casts neither the gradient nor the learning rate here.
    ComposedUpdate muon() const {
        const MuonSettings& settings = rule_.muon;
        const Expr &gradient = given_.gradient, &earlier = given_.slots[0];
        const Expr momentum = narrowed(earlier + (gradient + earlier * (settings.momentum - 1)));
        const Expr direction = orthogonalized(rule_.nesterov ? gradient + settings.momentum * momentum : momentum);
        const Expr descent = given_.learningRate * direction;
        const auto longerSide = static_cast<double>(std::ranges::max(descent.shape()));
        return {-(settings.scalesByShape ? descent * std::sqrt(longerSide) * settings.rmsRate : descent), {momentum}};
    }

private:
    Expr narrowed(const Expr& x) const { return x.castLike(given_.weights.resultType({})); }

    Expr decayedWeights() const {
        const Expr& weights = given_.weights;
        return rule_.weightDecay == 0 ? weights : weights - weights * rule_.weightDecay * rate_;
    }

    /// Advances Adam's two moments, in which the latest gradient has these shares.
    std::pair<Expr, Expr> moments(const Operand& firstShare, const Operand& secondShare) const {
        const Expr gradient = narrowed(given_.gradient), &first = given_.slots[0], &second = given_.slots[1];
        return {first + (gradient - first) * firstShare, second + (gradient * gradient - second) * secondShare};
    }

    /// Takes a matrix's singular values towards 1, by Newton-Schulz iteration.
    Expr orthogonalized(const Expr& matrix) const {
        constexpr double kMinNorm = 1e-7;
        const MuonSettings& settings = rule_.muon;
        const bool isTall = matrix.shape()[0] > matrix.shape()[1];
        Expr x = isTall ? transpose(matrix, {1, 0}) : matrix;
        x = x / (rootOf(sumOfSquaresOf(x)) + kMinNorm);
        for (int64_t i = 0; i < settings.steps; ++i) {
            const Expr gram = matmul(x, x, {.transposeB = true});
            const Expr polynomial = settings.b * gram + matmul(settings.c * gram, gram);
            x = settings.a * x + matmul(polynomial, x);
        }
        return isTall ? transpose(x, {1, 0}) : x;
    }

    const OptimizerRule& rule_;
    const UpdateOperands& given_;
    Expr rate_, step_;  // In the format of the weights. The step counts from 1.
};

/// Scales the gradients down together, if their norm in float64 is past the limit.
void clipByWideNorm(std::span<Expr> gradients, double limit) {
    Program& program = gradients.front().program();
    SquareSum op{{}, program.add(TensorType::hostScalars(1))};
    for (const Expr& gradient : gradients) op.terms.push_back(gradient.id());
    program.emit(op);
    const Expr squares(program, program.add({{1}, kFloat64}));
    program.emit(Slice{0, 0, op.y, squares.id()});
    const Expr factor = smallerOf(1, limit / rootOf(squares.view({})));
    for (Expr& gradient : gradients) gradient = gradient * factor.castLike(gradient.resultType({}));
}

/// A norm that is not finite makes every gradient NaN.
void clipByGlobalNorm(std::span<Expr> gradients, double limit) {
    Format format = gradients.front().format();
    for (const Expr& gradient : gradients) format = promoted(format, gradient.format());
    Expr total = sumOfSquaresOf(gradients.front()).widened();
    for (const Expr& gradient : gradients.subspan(1)) total = total + sumOfSquaresOf(gradient).widened();
    const Expr norm = rootOf(total.castLike({{}, format}));
    const Expr factor = limit * smallerOf(1 / norm, 1 / limit) + apply(PointwiseFunction::Subtract, norm, norm);
    for (Expr& gradient : gradients) gradient = gradient * factor;
}

}  // namespace

ComposedUpdate composeUpdate(const OptimizerRule& rule, const UpdateOperands& operands) {
    const UpdateComposer composer(rule, operands);
    switch (rule.kind) {
        case OptimizerKind::Nadam: return composer.nadam();
        case OptimizerKind::Adafactor: return composer.adafactor();
        case OptimizerKind::Lamb: return composer.lamb();
        case OptimizerKind::Muon: return composer.muon();
        default: throw std::logic_error("this optimizer is not composed");
    }
}

std::vector<Expr> clipGradients(const OptimizerRule& rule, std::vector<Expr> gradients, bool normsOverflow) {
    const double limit = rule.clipLimit;
    if (rule.clipping == Clipping::GlobalNorm) (normsOverflow ? clipByGlobalNorm : clipByWideNorm)(gradients, limit);
    for (Expr& gradient : gradients) {
        if (rule.clipping == Clipping::Value) gradient = smallerOf(largerOf(gradient, -limit), limit);
        if (rule.clipping != Clipping::Norm) continue;
        if (normsOverflow) {
            const Expr divisor = largerOf(rootOf(sumOfSquaresOf(gradient)), limit);
            gradient = gradient * limit / divisor;
        } else {
            clipByWideNorm({&gradient, 1}, limit);
        }
    }
    return gradients;
}

Expr averageWeights(const WeightAveraging& averaging, const Expr& weights, const Expr& average, const Expr& iteration) {
    const Expr kept = where(apply(PointwiseFunction::Less, 0, iteration), weights.scalar(averaging.momentum), 0);
    const Expr taken = 1 - kept;
    return kept * average + taken * weights;
}

}  // namespace mantissa
