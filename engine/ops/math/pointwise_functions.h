#pragma once

// The element-wise primitives, with NumPy's semantics. Every back end compiles these formulas.

#include <cstddef>

#include "engine/ops/math/elementary_functions.h"
#include "engine/ops/math/farm_hash.h"
#include "engine/support/host_device.h"

namespace mantissa {

/// The functions are listed by their number of operands. A comparison or a logical function gives 0 or 1.
enum class PointwiseFunction {
    Negate,
    Abs,
    Sign,
    Sqrt,
    Rsqrt,
    Log,
    Log1p,
    Expm1,
    Sin,
    Cos,
    Erf,
    Floor,
    Ceil,
    Rint,  // To the nearest integer, with ties to even.
    StopGradient,

    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    FloorDivide,
    Remainder,  // It has the divisor's sign, as in Python.
    Maximum,    // NaN propagates, as it does in Minimum.
    Minimum,
    HashBucket,  // Which of so many buckets an integer falls into. See math::hashBucket().
    Equal,
    NotEqual,
    Less,
    LessEqual,
    And,
    Or,

    Where,  // The second operand where the first is not 0, and else the third.
};

inline constexpr size_t kPointwiseFunctions = static_cast<size_t>(PointwiseFunction::Where) + 1;

constexpr size_t operandCount(PointwiseFunction function) {
    return function < PointwiseFunction::Add ? 1 : function < PointwiseFunction::Where ? 2 : 3;
}

constexpr bool isPredicate(PointwiseFunction function) {
    return function >= PointwiseFunction::Equal && function <= PointwiseFunction::Or;
}

namespace math {

template <class T>
MANTISSA_PORTABLE T flooredRemainder(T a, T b) {
    const T rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Operands that the function does not take are ignored.
template <class T>
[[gnu::always_inline]] MANTISSA_PORTABLE inline T pointwise(PointwiseFunction function, T a, T b, T c) {
    using enum PointwiseFunction;
    switch (function) {
        case Negate: return -a;
        case Abs: return std::abs(a);
        case Sign: return a > 0 ? T(1) : (a < 0 ? T(-1) : a);
        case Sqrt: return std::sqrt(a);
        case Rsqrt: return 1 / std::sqrt(a);
        case Log: return std::log(a);
        case Log1p: return std::log1p(a);
        case Expm1: return std::expm1(a);
        case Sin: return std::sin(a);
        case Cos: return std::cos(a);
        case Erf: return std::erf(a);
        case Floor: return std::floor(a);
        case Ceil: return std::ceil(a);
        case Rint: return std::rint(a);
        case StopGradient: return a;
        case Add: return a + b;
        case Subtract: return a - b;
        case Multiply: return a * b;
        case Divide: return a / b;
        case Power: return std::pow(a, b);
        case FloorDivide: return b == 0 ? a / b : std::rint((a - flooredRemainder(a, b)) / b);
        case Remainder: return flooredRemainder(a, b);
        case Maximum: return isNewMax(b, a) ? b : a;
        case Minimum: return isNewMax(-b, -a) ? b : a;
        case HashBucket: return hashBucket(a, b);
        case Equal: return a == b ? T(1) : T(0);
        case NotEqual: return a != b ? T(1) : T(0);
        case Less: return a < b ? T(1) : T(0);
        case LessEqual: return a <= b ? T(1) : T(0);
        case And: return a != 0 ? (b != 0 ? T(1) : T(0)) : T(0);
        case Or: return a != 0 ? T(1) : (b != 0 ? T(1) : T(0));
        case Where: break;
    }
    return a != 0 ? b : c;
}

}  // namespace math
}  // namespace mantissa
