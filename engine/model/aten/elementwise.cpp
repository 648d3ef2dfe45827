// ATen's element-wise arithmetic, with its rules for broadcasting and type promotion.

#include <algorithm>
#include <numbers>

#include "engine/model/aten/aten_call.h"
#include "engine/model/modules.h"
#include "engine/numerics/rounding.h"
#include "engine/ops/pointwise_operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using Terms = const std::vector<Expr>&;
using Step = PointwiseFunction;

/// Returns the operand that the others take their layout from.
AtenTensor leadingOperand(const std::vector<AtenOperand>& operands) {
    std::optional<AtenTensor> largest;
    size_t rank = 0;
    for (const AtenOperand& operand : operands) {
        if (!operand.tensor) continue;
        rank = std::max(rank, operand.tensor->rank());
        if (!largest || operand.tensor->count() > largest->count()) largest = operand.tensor;
    }
    if (!largest) refuse("none of its operands is a tensor.");
    return largest->withRank(rank);
}

/// A Python number is not rounded to the tensor's dtype: kernels take it in the type that they compute in.
AtenTensor applyIn(const AtenCall& call, const std::vector<AtenOperand>& operands, const Formula& formula,
                   size_t conditions, bool isOneStep) {
    const TensorType type = resultTypeOf(call, {operands.begin() + static_cast<int64_t>(conditions), operands.end()});
    const TensorType wide = type.isReal() ? TensorType{{}, accumulatorFor(type.format)} : type;
    const AtenTensor lead = leadingOperand(operands);
    std::vector<Expr> terms;
    for (const AtenOperand& operand : operands) {
        const bool isCondition = terms.size() < conditions;
        Expr term = operand.tensor ? operand.tensor->withRank(lead.rank()).storedAs(lead.layout())
                                   : filledWith(call.program, wide, {}, operand.numberIn(type));
        if (!isCondition && operand.tensor && type.isReal() && !(term.isReal() && type.format.holds(term.format())))
            term = term.castLike(type);
        terms.push_back(isCondition ? term : term.computedIn(isOneStep ? type : wide));
    }
    const Expr result = formula(terms);
    return lead.with(result.isReal() && type.isReal() ? result.castLike(type) : result);
}

AtenOperation unary(Step function) {
    return single([=](AtenCall& call) {
        const AtenTensor x = call.tensor();
        return x.with(apply(function, x.stored()));
    });
}

AtenOperation unaryFormula(Expr (*formula)(const Expr&)) {
    return single([=](AtenCall& call) {
        return applyFormula(call, {call.operand("self")}, [=](Terms x) { return formula(x[0]); });
    });
}

AtenOperation binary(Step function, bool swapsOperands = false) {
    return single([=](AtenCall& call) {
        std::vector operands{call.operand("self"), call.operand("other")};
        if (swapsOperands) std::swap(operands[0], operands[1]);
        // A number is rounded for a comparison, so that x == 0.1 can hold in a narrow format.
        const TensorType type = resultTypeOf(call, operands);
        for (AtenOperand& operand : operands) {
            if (isPredicate(function) && type.isReal() && type.format != kFloat64)
                operand.number = roundTo(operand.number, type.format);
        }
        return applyStep(call, operands, [=](Terms x) { return apply(function, x[0], x[1]); });
    });
}

/// add, sub and rsub, whose second term has the factor alpha.
AtenOperation scaledSum(Step function, const char* first, const char* second) {
    return single([=](AtenCall& call) {
        const std::vector operands{call.operand(first), call.operand(second)};
        const double alpha = call.real("alpha", 1);
        if (alpha == 1) return applyStep(call, operands, [=](Terms x) { return apply(function, x[0], x[1]); });
        return applyFormula(call, operands, [=](Terms x) { return apply(function, x[0], alpha * x[1]); });
    });
}

Expr truncated(const Expr& x) {
    return where(apply(Step::Less, x, 0), apply(Step::Ceil, x), apply(Step::Floor, x));
}

Expr truncatedQuotient(Terms x) {
    if (x[0].isReal()) return truncated(x[0] / x[1]);
    return apply(Step::Sign, x[0]) * apply(Step::Sign, x[1]) *
           apply(Step::FloorDivide, apply(Step::Abs, x[0]), apply(Step::Abs, x[1]));
}

AtenTensor quotient(AtenCall& call) {
    const std::string mode = call.text("rounding_mode");
    const std::vector operands{call.operand("self"), call.operand("other")};
    if (mode == "trunc") return applyFormula(call, operands, truncatedQuotient);
    return applyStep(call, operands,
                     [&](Terms x) { return apply(mode.empty() ? Step::Divide : Step::FloorDivide, x[0], x[1]); });
}

AtenTensor power(AtenCall& call) {
    const AtenOperand exponent = call.operand("exponent");
    const std::vector operands{call.operand("self"), exponent};
    const double constant = exponent.tensor ? NAN : exponent.number;
    if (constant == 2) return applyStep(call, operands, [](Terms x) { return x[0] * x[0]; });
    if (constant == 3) return applyStep(call, operands, [](Terms x) { return x[0] * x[0] * x[0]; });
    if (std::abs(constant) == 0.5)
        return applyStep(call, operands, [&](Terms x) { return apply(constant > 0 ? Step::Sqrt : Step::Rsqrt, x[0]); });
    return applyStep(call, operands, [](Terms x) { return apply(Step::Power, x[0], x[1]); });
}

AtenTensor clampedOperand(AtenCall& call) {
    std::vector operands{call.operand("self")};
    const bool hasMin = call.has("min"), hasMax = call.has("max");
    if (hasMin) operands.push_back(call.operand("min"));
    if (hasMax) operands.push_back(call.operand("max"));
    const TensorType type = resultTypeOf(call, operands);
    const bool areNumbers = std::none_of(operands.begin() + 1, operands.end(),
                                         [](const AtenOperand& each) { return each.tensor.has_value(); });
    return applyStep(call, operands, [&](Terms x) {
        if (areNumbers && type.isReal())
            return apply({Function::Clip, 0, hasMin ? operands[1].numberIn(type) : -INFINITY,
                          hasMax ? operands.back().numberIn(type) : INFINITY},
                         x[0]);
        const Expr raised = hasMin ? apply(Step::Maximum, x[0], x[1]) : x[0];
        return hasMax ? apply(Step::Minimum, raised, x.back()) : raised;
    });
}

Expr chosen(Terms x) {
    return where(x[0], x[1], x[2]);
}

AtenTensor maskedFill(AtenCall& call) {
    const AtenTensor x = call.tensor();
    return applyStep(call, {call.operand("mask"), call.operand("value"), {x}}, chosen, 1).castLike(x.type());
}

AtenTensor withoutNan(AtenCall& call) {
    AtenTensor given = call.tensor();
    const double largest = given.type().format.largest();
    const double nan = call.real("nan", 0), high = call.real("posinf", largest), low = call.real("neginf", -largest);
    if (!given.isReal()) return given;
    const Expr& x = given.stored();
    const Expr bounded = where(apply(Step::Equal, x, INFINITY), high, where(apply(Step::Equal, x, -INFINITY), low, x));
    return given.with(where(apply(Step::Equal, x, x), bounded, nan));
}

/// addcmul and addcdiv.
AtenOperation addScaled(Step function) {
    return single([=](AtenCall& call) {
        return applyFormula(call, {call.operand("self"), call.operand("tensor1"), call.operand("tensor2")},
                            [&](Terms x) { return x[0] + call.real("value", 1) * apply(function, x[1], x[2]); });
    });
}

/// A cast that followed another tensor's dtype in the source. Under autocast, that dtype may have been a narrow one.
AtenTensor converted(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const bool isUnknown = call.text("dtype") == kModelDtypeName && call.scope.modelFormat != call.scope.policy.compute;
    const TensorType type = call.dtype().value_or(x.type());
    return isUnknown && x.isReal() ? x : x.castLike(type);
}

Expr exponentialOf(const Expr& x) {
    return apply({Function::Exponential}, x);
}

}  // namespace

TensorType resultTypeOf(const AtenCall& call, const std::vector<AtenOperand>& operands) {
    for (const bool hasAxes : {true, false}) {
        std::optional<Format> format;
        for (const AtenOperand& operand : operands) {
            if (!operand.tensor || !operand.tensor->isReal() || (operand.tensor->rank() > 0) != hasAxes) continue;
            format = promoted(format.value_or(operand.tensor->type().format), operand.tensor->type().format);
        }
        if (format) return call.typeOf(*format);
    }
    const bool areIntegers =
        std::ranges::all_of(operands, [](const AtenOperand& each) { return each.tensor || each.isInteger; });
    return areIntegers ? TensorType::integers({}) : call.typeOf(kFloat32);
}

AtenTensor applyFormula(const AtenCall& call, const std::vector<AtenOperand>& operands, const Formula& formula,
                        size_t conditions) {
    return applyIn(call, operands, formula, conditions, false);
}

AtenTensor applyStep(const AtenCall& call, const std::vector<AtenOperand>& operands, const Formula& formula,
                     size_t conditions) {
    return applyIn(call, operands, formula, conditions, true);
}

AtenOperations atenUnary() {
    using enum PointwiseFunction;
    using X = const Expr&;
    return {
        {"to", single(converted)},
        {"detach", unary(StopGradient)},
        {"neg", unary(Negate)},
        {"abs", unary(Abs)},
        {"sign", unary(Sign)},
        {"sqrt", unary(Sqrt)},
        {"rsqrt", unary(Rsqrt)},
        {"log", unary(Log)},
        {"log1p", unary(Log1p)},
        {"expm1", unary(Expm1)},
        {"sin", unary(Sin)},
        {"cos", unary(Cos)},
        {"erf", unary(Erf)},
        {"floor", unary(Floor)},
        {"ceil", unary(Ceil)},
        {"round", unary(Rint)},
        {"trunc", unaryFormula(truncated)},
        {"frac", unaryFormula([](X x) { return x - truncated(x); })},
        {"square", unaryFormula([](X x) { return x * x; })},
        {"reciprocal", unaryFormula([](X x) { return 1 / x; })},
        {"exp", unaryFormula(exponentialOf)},
        {"exp2", unaryFormula([](X x) { return exponentialOf(x * std::numbers::ln2); })},
        {"log2", unaryFormula([](X x) { return apply(Log, x) * std::numbers::log2e; })},
        {"log10", unaryFormula([](X x) { return apply(Log, x) * std::numbers::log10e; })},
        {"tan", unaryFormula([](X x) { return apply(Sin, x) / apply(Cos, x); })},
        {"sinh", unaryFormula([](X x) { return (apply(Expm1, x) - apply(Expm1, -x)) * 0.5; })},
        {"cosh", unaryFormula([](X x) { return (exponentialOf(x) + exponentialOf(-x)) * 0.5; })},
        {"isnan", unaryFormula([](X x) { return apply(NotEqual, x, x); })},
        {"isinf", unaryFormula([](X x) { return apply(Equal, apply(Abs, x), INFINITY); })},
        {"isfinite", unaryFormula([](X x) { return apply(Less, apply(Abs, x), INFINITY); })},
        {"logical_not", unaryFormula([](X x) { return apply(Equal, x, 0); })},
        {"nan_to_num", single(withoutNan)},
    };
}

AtenOperations atenBinary() {
    using enum PointwiseFunction;
    return {
        {"add", scaledSum(Add, "self", "other")},
        {"sub", scaledSum(Subtract, "self", "other")},
        {"rsub", scaledSum(Subtract, "other", "self")},
        {"mul", binary(Multiply)},
        {"div", single(quotient)},
        {"floor_divide", binary(FloorDivide)},
        {"remainder", binary(Remainder)},
        {"fmod", single([](AtenCall& call) {
             return applyFormula(call, {call.operand("self"), call.operand("other")},
                                 [](Terms x) { return x[0] - truncatedQuotient(x) * x[1]; });
         })},
        {"pow", single(power)},
        {"maximum", binary(Maximum)},
        {"minimum", binary(Minimum)},
        {"eq", binary(Equal)},
        {"ne", binary(NotEqual)},
        {"lt", binary(Less)},
        {"le", binary(LessEqual)},
        {"gt", binary(Less, true)},
        {"ge", binary(LessEqual, true)},
        {"logical_and", binary(And)},
        {"logical_or", binary(Or)},
        {"logical_xor", single([](AtenCall& call) {
             return applyStep(call, {call.operand("self"), call.operand("other")}, [](Terms x) {
                 return apply(NotEqual, apply(NotEqual, x[0], 0), apply(NotEqual, x[1], 0));
             });
         })},
        {"clamp", single(clampedOperand)},
        {"where", single([](AtenCall& call) {
             return applyStep(call, {call.operand("condition"), call.operand("self"), call.operand("other")}, chosen,
                              1);
         })},
        {"masked_fill", single(maskedFill)},
        {"addcmul", addScaled(Multiply)},
        {"addcdiv", addScaled(Divide)},
        {"lerp", single([](AtenCall& call) {
             return applyFormula(call, {call.operand("self"), call.operand("end"), call.operand("weight")},
                                 [](Terms x) { return x[0] + x[2] * (x[1] - x[0]); });
         })},
    };
}

}  // namespace mantissa
