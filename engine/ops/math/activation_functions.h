#pragma once

#include <limits>
#include <numbers>
#include <type_traits>

#include "engine/ops/math/elementary_functions.h"
#include "engine/support/host_device.h"

namespace mantissa {

/// The activations and other element-wise functions. a, b and c are the members of ElementFunction.
enum class Function {
    Identity,
    Affine,  // a x + b
    Relu,
    ClippedRelu,  // Slope a below the threshold b; capped at c.
    Elu,          // Saturates at -a.
    Selu,
    Gelu,  // See FunctionEvaluator::gradient() for c, here and in Silu.
    GeluTanh,
    Sigmoid,
    Silu,
    Tanh,
    Softplus,
    Softsign,
    Exponential,
    HardSigmoid,
    HardSilu,
    Mish,
    Clip,  // To the range from b to c.
};

/// An element-wise function and its parameters.
struct ElementFunction {
    Function kind = Function::Identity;
    double a = 0;
    double b = 0;
    double c = std::numeric_limits<double>::infinity();

    MANTISSA_PORTABLE bool isIdentity() const { return kind == Function::Identity; }
};

namespace math {

/// Evaluates one kind of function and its gradient, in arithmetic of type T.
template <Function Kind, class T>
class FunctionEvaluator {
public:
    MANTISSA_PORTABLE explicit FunctionEvaluator(const ElementFunction& function)
        : a_(static_cast<T>(function.a)), b_(static_cast<T>(function.b)), c_(static_cast<T>(function.c)) {}

    MANTISSA_PORTABLE T value(T x) const {
        using enum Function;
        if constexpr (Kind == Identity) return x;
        if constexpr (Kind == Affine) return a_ * x + b_;
        if constexpr (Kind == Relu) return x <= 0 ? T(0) : x;
        if constexpr (Kind == ClippedRelu) return x <= b_ ? gatedMultiply(a_, x - b_) : (x > c_ ? c_ : x);
        if constexpr (Kind == Elu) return x > 0 ? x : a_ * expm1(x);
        if constexpr (Kind == Selu) return kSeluScale * (x > 0 ? x : kSeluAlpha * expm1(x));
        if constexpr (Kind == Gelu) return x * normalCdf(x);
        if constexpr (Kind == GeluTanh) return x * sigmoid(geluLogit(x));
        if constexpr (Kind == Sigmoid) return sigmoid(x);
        if constexpr (Kind == Silu) return x * sigmoid(x);
        if constexpr (Kind == Tanh) return tanh(x);
        if constexpr (Kind == Softplus) return softplus(x);
        if constexpr (Kind == Softsign) return x / (1 + std::abs(x));
        if constexpr (Kind == Exponential) return exp(x);
        if constexpr (Kind == HardSigmoid) return hardSigmoid(x);
        if constexpr (Kind == HardSilu) return x * hardSigmoid(x);
        if constexpr (Kind == Mish) return x * tanh(softplus(x));
        if constexpr (Kind == Clip) return clamped(x, b_, c_);
    }

    /// Returns the gradient of x, given the gradient dy of value(x).
    MANTISSA_PORTABLE T gradient(T x, T dy) const {
        const T exact = x != x ? x : gatedMultiply(derivative(x), dy);
        // A framework that composes these two from a product forms x × dy on the way. If that is past c, it stands in
        // for the gradient, which so overflows when theirs does.
        if constexpr (Kind == Function::Gelu || Kind == Function::Silu) return std::abs(x * dy) > c_ ? x * dy : exact;
        return exact;
    }

private:
    static constexpr T kSeluScale = T(1.0507009873554805);
    static constexpr T kSeluAlpha = T(1.6732632423543772);
    static constexpr T kRootHalf = std::numbers::sqrt2_v<T> / 2;

    MANTISSA_PORTABLE static T normalPdf(T x) {
        return kRootHalf * std::numbers::inv_sqrtpi_v<T> * expOfMinus(T(0.5) * x * x);
    }
    MANTISSA_PORTABLE static T hardSigmoid(T x) { return clamped(x + 3, T(0), T(6)) / 6; }
    MANTISSA_PORTABLE static T hardSigmoidDerivative(T x) { return std::abs(x) < 3 ? T(1) / 6 : T(0); }

    // (1 + tanh u) / 2 is sigmoid(2 u). The square of x is clamped so that no power of x overflows, but only where the
    // sigmoid has long been 0 or 1.
    static constexpr T kGeluLinear = T(1.5957691216057308);  // sqrt(8 / pi)
    static constexpr T kGeluCubic = kGeluLinear * T(0.044715);
    MANTISSA_PORTABLE static T limitedSquare(T x) { return clamped(x * x, T(0), T(1e4)); }
    MANTISSA_PORTABLE static T geluLogit(T x) { return x * (kGeluLinear + kGeluCubic * limitedSquare(x)); }
    MANTISSA_PORTABLE static T geluLogitDerivative(T x) { return kGeluLinear + 3 * kGeluCubic * limitedSquare(x); }

    // This is computed from the tail, since 1 - s loses every digit once s is near 1.
    MANTISSA_PORTABLE static T sigmoidDerivative(T x) {
        const T tail = sigmoidTail(x);
        return tail * (1 - tail);
    }

    MANTISSA_PORTABLE T derivative(T x) const {
        using enum Function;
        if constexpr (Kind == Identity) return 1;
        if constexpr (Kind == Affine) return a_;
        if constexpr (Kind == Relu) return x > 0 ? T(1) : T(0);
        if constexpr (Kind == ClippedRelu) {
            // Keras's leaky ReLU has slope 1 at 0 itself.
            const T atThreshold = a_ != 0 ? T(1) : T(0);
            return x < b_ ? a_ : (x == b_ ? atThreshold : (x >= c_ ? T(0) : T(1)));
        }
        if constexpr (Kind == Elu) return x > 0 ? T(1) : a_ * exp(x);
        if constexpr (Kind == Selu) return kSeluScale * (x > 0 ? T(1) : kSeluAlpha * exp(x));
        if constexpr (Kind == Gelu) return normalCdf(x) + x * normalPdf(x);
        if constexpr (Kind == GeluTanh)
            return sigmoid(geluLogit(x)) + x * (sigmoidDerivative(geluLogit(x)) * geluLogitDerivative(x));
        if constexpr (Kind == Sigmoid) return sigmoidDerivative(x);
        if constexpr (Kind == Silu) return sigmoid(x) + x * sigmoidDerivative(x);
        if constexpr (Kind == Tanh) return 4 * sigmoidDerivative(2 * std::abs(x));
        if constexpr (Kind == Softplus) return sigmoid(x);
        if constexpr (Kind == Softsign) return 1 / (1 + std::abs(x)) / (1 + std::abs(x));
        if constexpr (Kind == Exponential) return exp(x);
        if constexpr (Kind == HardSigmoid) return hardSigmoidDerivative(x);
        if constexpr (Kind == HardSilu) return hardSigmoid(x) + x * hardSigmoidDerivative(x);
        if constexpr (Kind == Mish)
            return tanh(softplus(x)) + x * (4 * sigmoidDerivative(2 * softplus(x))) * sigmoid(x);
        if constexpr (Kind == Clip) return x < b_ || x > c_ ? T(0) : T(1);
    }

    T a_;
    T b_;
    T c_;
};

/// Calls `use` with the FunctionEvaluator of `function`, so that the dispatch happens once and not for each element.
template <class T, class Use>
MANTISSA_PORTABLE void withEvaluator(const ElementFunction& function, const Use& use) {
    using enum Function;
    switch (function.kind) {
        case Identity: return use(FunctionEvaluator<Identity, T>(function));
        case Affine: return use(FunctionEvaluator<Affine, T>(function));
        case Relu: return use(FunctionEvaluator<Relu, T>(function));
        case ClippedRelu: return use(FunctionEvaluator<ClippedRelu, T>(function));
        case Elu: return use(FunctionEvaluator<Elu, T>(function));
        case Selu: return use(FunctionEvaluator<Selu, T>(function));
        case Gelu: return use(FunctionEvaluator<Gelu, T>(function));
        case GeluTanh: return use(FunctionEvaluator<GeluTanh, T>(function));
        case Sigmoid: return use(FunctionEvaluator<Sigmoid, T>(function));
        case Silu: return use(FunctionEvaluator<Silu, T>(function));
        case Tanh: return use(FunctionEvaluator<Tanh, T>(function));
        case Softplus: return use(FunctionEvaluator<Softplus, T>(function));
        case Softsign: return use(FunctionEvaluator<Softsign, T>(function));
        case Exponential: return use(FunctionEvaluator<Exponential, T>(function));
        case HardSigmoid: return use(FunctionEvaluator<HardSigmoid, T>(function));
        case HardSilu: return use(FunctionEvaluator<HardSilu, T>(function));
        case Mish: return use(FunctionEvaluator<Mish, T>(function));
        case Clip: return use(FunctionEvaluator<Clip, T>(function));
    }
}

}  // namespace math
}  // namespace mantissa
