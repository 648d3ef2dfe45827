#pragma once

// Elementary functions in two precisions. The double ones are the C library's. The float ones are branch-free
// polynomials, so that loops over them vectorise. Each fused multiply-add is spelt out, and so they give the same bits
// on every instruction set.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "engine/support/host_device.h"

namespace mantissa::math {

MANTISSA_PORTABLE inline double exp(double x) {
    return std::exp(x);
}
MANTISSA_PORTABLE inline double expOfMinus(double x) {
    return std::exp(-x);
}
MANTISSA_PORTABLE inline double expm1(double x) {
    return std::expm1(x);
}
MANTISSA_PORTABLE inline double log1pOfFraction(double x) {
    return std::log1p(x);
}
MANTISSA_PORTABLE inline double tanh(double x) {
    return std::tanh(x);
}
MANTISSA_PORTABLE inline double normalCdf(double x) {
    return std::erfc(-x / std::numbers::sqrt2) / 2;
}

/// Limits `x` to [low, high], and leaves NaN alone.
template <class T>
MANTISSA_PORTABLE T clamped(T x, T low, T high) {
    const T raised = x < low ? low : x;
    return raised > high ? high : raised;
}

/// Evaluates a polynomial by Horner's method. The coefficients run from the highest power down.
template <class... Rest>
MANTISSA_PORTABLE float polynomial(float x, float leading, Rest... rest) {
    float sum = leading;
    ((sum = std::fma(sum, x, rest)), ...);
    return sum;
}

MANTISSA_PORTABLE inline float powerOfTwo(int32_t exponent) {
    return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23U);
}

/// e^x = 2^exponent * (1 + fraction)
struct SplitExponential {
    int32_t exponent;
    float fraction;
};

/// Cody-Waite range reduction, followed by a minimax polynomial with a relative error within 2e-8.
MANTISSA_PORTABLE inline SplitExponential splitExponential(float x) {
    constexpr float kShift = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
    constexpr float kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;
    const float shifted = std::fma(x, 0x1.715476p0F, kShift);
    const float whole = shifted - kShift;
    const float r = std::fma(whole, -kLn2Low, std::fma(whole, -kLn2High, x));
    const float series = polynomial(r, 0.00138825178F, 0.00836653821F, 0.0416672006F, 0.166665435F, 0.49999997F);
    return {static_cast<int32_t>(std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(kShift)),
            std::fma(r * r, series, r)};
}

MANTISSA_PORTABLE inline float exp(float x) {
    const auto [exponent, fraction] = splitExponential(clamped(x, -105.0F, 89.0F));
    // The power of two is applied in two halves, so that the result can be subnormal or infinite.
    const int32_t half = exponent >> 1;
    return (1 + fraction) * powerOfTwo(half) * powerOfTwo(exponent - half);
}

/// Returns splitExponential(-x), for x of 0 or more.
MANTISSA_PORTABLE inline SplitExponential splitDecay(float x) {
    constexpr float kVanishes = 105;
    return splitExponential(-(x > kVanishes ? kVanishes : x));
}

/// Returns e^-x for x of 0 or more, faster than exp(). The power of two is scaled by 2^32 to avoid subnormals.
MANTISSA_PORTABLE inline float expOfMinus(float x) {
    const auto [exponent, fraction] = splitDecay(x);
    const float lifted = powerOfTwo(exponent + 32);
    return std::fma(lifted, fraction, lifted) * 0x1p-32F;
}

/// Returns e^x - 1 for x up to 88, and saturates beyond that.
MANTISSA_PORTABLE inline float expm1(float x) {
    const auto [exponent, fraction] = splitExponential(clamped(x, -30.0F, 88.0F));
    const float scale = powerOfTwo(exponent);
    return std::fma(scale, fraction, scale - 1);
}

/// log(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x)).
MANTISSA_PORTABLE inline float log1pOfFraction(float x) {
    const float twice = x / (1 + 0.5F * x);
    const float square = 0.25F * twice * twice;
    return twice * polynomial(square, 1.0F / 15, 1.0F / 13, 1.0F / 11, 1.0F / 9, 1.0F / 7, 1.0F / 5, 1.0F / 3, 1.0F);
}

/// This uses the same exponential as tanh's derivative, so the compiler computes it once for both.
MANTISSA_PORTABLE inline float tanh(float x) {
    const auto [exponent, fraction] = splitDecay(2 * std::abs(x));
    const float scale = powerOfTwo(exponent + 32) * 0x1p-32F, belowOne = std::fma(scale, fraction, scale - 1);
    return std::copysign(belowOne / (belowOne + 2), x);
}

/// erfc(z) = t p(t - 1/2) e^(-z^2) with t = 1 / (1 + z/2). p is a least-squares fit over [0, 10.5], within 6e-8.
MANTISSA_PORTABLE inline float normalCdf(float x) {
    const float t = 1 / std::fma(std::abs(x), std::numbers::sqrt2_v<float> / 4, 1.0F);
    const float fit = polynomial(t - 0.5F, -0.0602052105F, 0.0490834802F, 0.0954787369F, -0.103155839F, -0.171870519F,
                                 0.145750135F, 0.558939109F, 0.687160833F, 0.510791372F);
    const float tail = 0.5F * t * fit * expOfMinus(0.5F * x * x);
    return x > 0 ? 1 - tail : tail;
}

/// sigmoid(-|x|), which keeps its digits however small it is.
template <class T>
MANTISSA_PORTABLE T sigmoidTail(T x) {
    const T small = expOfMinus(std::abs(x));
    return small / (1 + small);
}

template <class T>
MANTISSA_PORTABLE T sigmoid(T x) {
    const T tail = sigmoidTail(x);
    return x < 0 ? tail : 1 - tail;
}

template <class T>
MANTISSA_PORTABLE T softplus(T x) {
    return (x > 0 ? x : T(0)) + log1pOfFraction(expOfMinus(std::abs(x)));
}

/// Returns factor * value, except that a factor of 0 times an infinite value is 0. A NaN value always gives NaN.
template <class T>
MANTISSA_PORTABLE T gatedMultiply(T factor, T value) {
    const T stopped = value != value ? value : T(0);
    return factor == 0 ? stopped : factor * value;
}

/// Whether `candidate` replaces `best` in a search for the first maximum. NaN counts as the largest value.
template <class T>
MANTISSA_PORTABLE bool isNewMax(T candidate, T best) {
    const bool notBelow = !(candidate <= best);
    const bool bestIsNumber = best == best;
    return notBelow & bestIsNumber;  // No short circuit: a branch would stop vectorisation.
}

/// An accumulator for max reductions: += keeps the larger value, or any NaN.
template <class T>
struct MaxAccumulator {
    T value = -std::numeric_limits<T>::infinity();

    MANTISSA_PORTABLE void operator+=(const MaxAccumulator& other) {
        value = isNewMax(other.value, value) ? other.value : value;
    }
};

}  // namespace mantissa::math
