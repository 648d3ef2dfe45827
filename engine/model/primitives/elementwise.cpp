// The primitives that work element by element: arithmetic, functions, comparisons and logic.

#include "engine/model/layer_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

using Pw = PointwiseFunction;
using Formula = std::function<Expr(const PrimitiveCall&)>;

/// What a function does with integers.
enum class Integers { Kept, Converted };

Formula applying(Pw function) {
    return [=](const PrimitiveCall& call) {
        return operandCount(function) == 1 ? apply(function, call.x[0]) : apply(function, call.x[0], call.x[1]);
    };
}

Formula applyingReversed(Pw function) {
    return [=](const PrimitiveCall& call) { return apply(function, call.x[1], call.x[0]); };
}

Primitive unary(const char* className, const char* summary, Integers integers, const Formula& formula,
                Fields fields = {}) {
    return {.className = className,
            .summary = summary,
            .compute = [=](const PrimitiveCall& call) { return Exprs{formula(call)}; },
            .fields = std::move(fields),
            .convertsIntegers = integers == Integers::Converted,
            .traits = {LayerTrait::PerTimeStep}};
}

Primitive binary(const char* className, const char* summary, const Formula& formula,
                 Integers integers = Integers::Kept) {
    Primitive primitive = unary(className, summary, integers, formula);
    primitive.operands = {"x1", "x2"};
    primitive.exampleInputs = {{4, 3}, {1, 3}};
    return primitive;
}

Formula logarithmToBase(double base) {
    return [=](const PrimitiveCall& call) { return call.rounded(apply(Pw::Log, call.stepwise()) / std::log(base)); };
}

Expr tangent(const PrimitiveCall& call) {
    const Expr wide = call.x[0].widened(), sine = apply(Pw::Sin, wide);
    return call.rounded(sine / apply(Pw::Cos, wide));
}

Expr roundedToDecimals(const PrimitiveCall& call) {
    const Expr& x = call.x[0];
    const double factor = std::pow(10.0, call.settings.real("decimals"));
    if (!x.isReal() && factor >= 1) return x;
    if (factor == 1) return apply(Pw::Rint, x);
    return (apply(Pw::Rint, (x.isReal() ? call.stepwise() : x) * factor) / factor).castLike(x.resultType({}));
}

Expr power(const PrimitiveCall& call) {
    const Expr& x = call.x[0];
    return call.settings.value("x2") == Value(2) ? x * x : apply(Pw::Power, x, call.x[1]);
}

Expr filledLike(const PrimitiveCall& call) {
    const Expr& x = call.x[0];
    const bool isReal = call.settings.has("dtype") ? call.settings.choice("dtype") == kComputeDtype : x.isReal();
    const TensorType type = isReal ? call.layer.resultType({}) : TensorType::integers({});
    return broadcastTo(call.asDtype(constantSetting(x.program(), call.settings, "fill_value", type)), x.shape());
}

Expr logicalNot(const Expr& x) {
    return apply(Pw::Equal, x, 0);
}

Expr logicalXor(const PrimitiveCall& call) {
    const Expr first = logicalNot(call.x[0]);
    return apply(Pw::NotEqual, first, logicalNot(call.x[1]));
}

}  // namespace

const std::vector<Primitive>& elementwisePrimitives() {
    using enum Integers;
    using Call = const PrimitiveCall&;
    static const std::vector<Primitive> all{
        binary("BroadcastAdd", "x1 + x2, with axes aligned from the last.", applying(Pw::Add)),
        binary("BroadcastSubtract", "x1 - x2, with axes aligned from the last.", applying(Pw::Subtract)),
        binary("BroadcastMultiply", "x1 * x2, with axes aligned from the last.", applying(Pw::Multiply)),
        binary("BroadcastMaximum", "The larger of x1 and x2, with axes aligned from the last.", applying(Pw::Maximum)),
        binary("BroadcastMinimum", "The smaller of x1 and x2, with axes aligned from the last.", applying(Pw::Minimum)),
        binary("Divide", "x1 / x2.", applying(Pw::Divide), Converted),
        binary("FloorDivide", "x1 / x2, rounded down.", applying(Pw::FloorDivide)),
        binary("Mod", "The remainder of x1 / x2, with the sign of x2.", applying(Pw::Remainder)),
        binary("Power", "x1 to the power x2.", power),
        unary("Negative", "Changes each value's sign.", Kept, applying(Pw::Negate)),
        unary("Reciprocal", "1 / x.", Converted, [](Call call) { return 1 / call.x[0]; }),
        unary("Square", "x * x.", Kept, [](Call call) { return call.x[0] * call.x[0]; }),
        unary("Sqrt", "The square root.", Converted, applying(Pw::Sqrt)),
        unary("Rsqrt", "1 over the square root.", Converted, applying(Pw::Rsqrt)),
        unary("Log", "The natural logarithm.", Converted, applying(Pw::Log)),
        unary("Log1p", "The natural logarithm of 1 + x.", Converted, applying(Pw::Log1p)),
        unary("Log2", "The logarithm to base 2.", Converted, logarithmToBase(2)),
        unary("Log10", "The logarithm to base 10.", Converted, logarithmToBase(10)),
        unary("Expm1", "exp(x) - 1.", Converted, applying(Pw::Expm1)),
        unary("Sin", "The sine.", Converted, applying(Pw::Sin)),
        unary("Cos", "The cosine.", Converted, applying(Pw::Cos)),
        unary("Tan", "The tangent.", Converted, tangent),
        unary("Erf", "The error function.", Converted, applying(Pw::Erf)),
        unary("Floor", "Rounds down to a whole number.", Converted, applying(Pw::Floor)),
        unary("Ceil", "Rounds up to a whole number.", Converted, applying(Pw::Ceil)),
        unary("Round", "Rounds to the nearest, with ties to even.", Kept, roundedToDecimals,
              {{"decimals", FieldKind::Integer, 0, "The number of decimal places that stay.", -30, 30}}),
        unary("Sign", "-1, 0 or 1.", Kept, applying(Pw::Sign)),
        unary("StopGradient", "Passes values on, and no gradient back.", Kept, applying(Pw::StopGradient)),
        unary("Cast", "Converts to another type. Conversion to integers drops the fraction.", Kept,
              [](Call call) { return call.asDtype(call.x[0]); }, {dtypeField(kComputeDtype)}),
        unary("FullLike", "One value, in the shape of its input.", Kept, filledLike,
              {{"fill_value", FieldKind::NumberArray, 0, "The value of every element."}, dtypeField(nullptr)}),
    };
    return all;
}

const std::vector<Primitive>& comparisonPrimitives() {
    using Call = const PrimitiveCall&;
    static const std::vector<Primitive> all{
        binary("Equal", "1 where x1 == x2, and else 0.", applying(Pw::Equal)),
        binary("BroadcastNotEqual", "1 where x1 != x2, and else 0.", applying(Pw::NotEqual)),
        binary("Less", "1 where x1 < x2, and else 0.", applying(Pw::Less)),
        binary("LessEqual", "1 where x1 <= x2, and else 0.", applying(Pw::LessEqual)),
        binary("Greater", "1 where x1 > x2, and else 0.", applyingReversed(Pw::Less)),
        binary("GreaterEqual", "1 where x1 >= x2, and else 0.", applyingReversed(Pw::LessEqual)),
        binary("BroadcastLogicalAnd", "1 where neither x1 nor x2 is 0.", applying(Pw::And)),
        binary("BroadcastLogicalOr", "1 where x1 or x2 is not 0.", applying(Pw::Or)),
        binary("LogicalXor", "1 where just one of x1 and x2 is 0.", logicalXor),
        unary("LogicalNot", "1 where x is 0, and else 0.", Integers::Kept,
              [](Call call) { return logicalNot(call.x[0]); }),
        {.className = "Where",
         .summary = "x1 where the condition is not 0, and else x2.",
         .compute = [](Call call) { return Exprs{where(call.x[0], call.x[1], call.x[2])}; },
         .operands = {"condition", "x1", "x2"},
         .exampleInputs = {{4, 1}, {4, 3}, {1, 3}},
         .traits = {LayerTrait::PerTimeStep}},
    };
    return all;
}

}  // namespace mantissa
