#include "engine/plan/pointwise_gradients.h"

#include <numbers>
#include <stdexcept>

#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

using enum PointwiseFunction;

/// Returns a tensor of the forward pass, to be computed with in the type of dy.
Expr savedTensor(TensorId id, const Expr& dy) {
    const Expr saved(dy.program(), id);
    return saved.isReal() ? saved.computedIn(dy.resultType({})) : saved;
}

Expr unaryGradient(PointwiseFunction function, const Expr& x, const Expr& y, const Expr& dy, bool followsAten) {
    switch (function) {
        case Negate: return -dy;
        case Abs: return dy * apply(Sign, x);
        case Sqrt: return followsAten ? dy / (2 * y) : dy * (0.5 / y);
        case Rsqrt: return followsAten ? -0.5 * dy * (y * y * y) : dy * (-0.5 * (y / x));
        case Log: return dy / x;
        case Log1p: return dy / (x + 1);
        case Expm1: return dy * (y + 1);
        case Sin: return dy * apply(Cos, x);
        case Cos: return -(dy * apply(Sin, x));
        case Erf: return dy * (2 * std::numbers::inv_sqrtpi) * apply({Function::Exponential}, -(x * x));
        default: throw std::logic_error("this function has no gradient");
    }
}

/// The gradient of `own`, which is the first operand of a maximum or minimum if `isFirst`.
Expr selectionGradient(const Expr& own, const Expr& other, const Expr& y, const Expr& dy, bool isFirst,
                       bool sharesTies) {
    if (sharesTies) return where(apply(Equal, own, y), where(apply(Equal, other, y), 0.5 * dy, dy), 0);
    const Expr& first = isFirst ? own : other;
    const Expr firstWins = apply(Or, apply(Equal, first, y), apply(NotEqual, first, first));
    return isFirst ? where(firstWins, dy, 0) : where(firstWins, 0, dy);
}

}  // namespace

bool isDifferentiable(PointwiseFunction function, size_t operand) {
    if (function == Where) return operand > 0;
    const bool isStepwise =
        function == Sign || function == Floor || function == Ceil || function == Rint || function == FloorDivide;
    return !isStepwise && !isPredicate(function) && function != StopGradient && function != HashBucket;
}

Expr pointwiseGradient(const Pointwise& op, size_t operand, const Expr& dy, const GradientRules& rules) {
    const Expr a = savedTensor(op.operands[0], dy), y = savedTensor(op.y, dy);
    if (operandCount(op.function) == 1) return unaryGradient(op.function, a, y, dy, rules.followsAten);
    const Expr b = savedTensor(op.operands[1], dy);
    const bool isFirst = operand == 0;
    switch (op.function) {
        case Add: return dy;
        case Subtract: return isFirst ? dy : -dy;
        case Multiply: return dy * (isFirst ? b : a);
        case Divide:
            if (isFirst) return dy / b;
            // JAX's form leaves the format's range far sooner than the quotient does.
            return rules.roundsEachStep && !rules.followsAten ? -(dy * (1 / (b * b)) * a) : -(dy * (a / b / b));
        case Power:
            if (isFirst) return dy * where(apply(Equal, b, 0), 0, b * apply(Power, a, b - 1));
            return dy * (apply(Log, where(apply(Equal, a, 0), 1, a)) * y);
        case Remainder: return isFirst ? dy : -(dy * apply(FloorDivide, a, b));
        case Maximum:
        case Minimum:
            return selectionGradient(isFirst ? a : b, isFirst ? b : a, y, dy, isFirst, rules.tiesShareGradient);
        case Where: return operand == 1 ? where(a, dy, 0) : where(a, 0, dy);
        default: throw std::logic_error("this function has no gradient");
    }
}

std::optional<Expr> gradientFromOutput(const Map& op, const Expr& dy) {
    const Expr y = savedTensor(op.y, dy);
    if (op.function.kind == Function::Sigmoid) return dy * (y * (1 - y));
    if (op.function.kind == Function::Exponential) return dy * y;
    if (op.function.kind != Function::Tanh) return std::nullopt;
    const Expr partial = dy * (1 - y);
    return partial + partial * y;
}

Expr extremumGradient(const Extremum& op, const Expr& dy) {
    const Expr isExtreme = apply(Equal, savedTensor(op.x, dy), savedTensor(op.y, dy));
    const Expr ties = sum(isExtreme.widened(), {1}).computedIn(dy.resultType({}));
    return where(isExtreme, dy / ties, 0);
}

}  // namespace mantissa
