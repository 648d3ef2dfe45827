#pragma once

// The optimizers' formulas, which every back end compiles. To add an optimizer, give it an OptimizerKind, a class like
// math::Sgd and a case in withOptimizer(), and describe its settings in engine/project/optimizers.cpp.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "engine/ops/math/elementary_functions.h"
#include "engine/support/host_device.h"

namespace mantissa {

enum class OptimizerKind { Sgd, Adam, AdamW, RmsProp };

/// Returns every OptimizerKind, in order.
std::vector<OptimizerKind> optimizerKinds();

/// Gradient clipping: of each element (clipvalue), of each gradient's norm (clipnorm), or of the norm of all the
/// gradients together (global_clipnorm).
enum class Clipping { None, Value, Norm, GlobalNorm };

/// An optimizer and its hyperparameters, but for the learning rate. The names and formulas are Keras's.
struct OptimizerRule {
    OptimizerKind kind = OptimizerKind::Adam;
    double weightDecay = 0;
    double momentum = 0;  // SGD and RMSprop
    bool nesterov = false;
    double beta1 = 0.9;
    double beta2 = 0.999;
    bool amsgrad = false;
    double rho = 0.9;
    bool centered = false;
    double epsilon = 1e-7;
    Clipping clipping = Clipping::None;
    double clipLimit = 0;
    int64_t batchesPerUpdate = 1;  // Gradient accumulation steps.

    /// A slot is a tensor of optimizer state for one variable, such as Adam's first moment.
    static constexpr size_t kMaxSlots = 3;
    using SlotNames = std::array<const char*, kMaxSlots>;

    MANTISSA_PORTABLE bool clipsByNorm() const {
        return clipping == Clipping::Norm || clipping == Clipping::GlobalNorm;
    }

    /// Returns Keras's name for each slot, in Keras's order, or null for a slot that these hyperparameters do not need.
    SlotNames slotNames() const;

    bool operator==(const OptimizerRule&) const = default;
};

namespace math {

/// Flushes a subnormal to zero. A dead unit's moving averages would otherwise decay into the subnormals and stick
/// there, where arithmetic is many times slower.
template <class T>
MANTISSA_PORTABLE T flushSubnormal(T average) {
    return std::abs(average) < std::numeric_limits<T>::min() ? T(0) : average;
}

/// Exponentiation by squaring, since the last bits of pow() differ between maths libraries.
MANTISSA_PORTABLE inline double integerPower(double base, double exponent) {
    double result = 1;
    for (auto rest = static_cast<uint64_t>(exponent); rest > 0; rest >>= 1U, base *= base)
        result *= (rest & 1U) != 0 ? base : 1;
    return result;
}

// Each optimizer is a class that holds one update's constants, computed in double and applied in T. It has:
//
//   kSlots                                the number of leading slots that update() touches
//   slotNames(rule)                       see OptimizerRule::slotNames()
//   a constructor                         from the rule, the learning rate and the number of earlier updates
//   update(gradient, slot, slot, slot)    advances the slots of one element, and returns the change to its weight
//
// The gradient is already unscaled and clipped. Slots start at 0, and a slot with no name is always passed in as 0.
// update() must be free of branches that would stop a loop over it from vectorising.

template <class T>
class Sgd {
public:
    static constexpr size_t kSlots = 1;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {rule.momentum != 0 ? "momentum" : nullptr};
    }

    MANTISSA_PORTABLE Sgd(const OptimizerRule& rule, double learningRate, double /*iteration*/)
        : rate_(T(learningRate)), momentum_(T(rule.momentum)), nesterov_(rule.nesterov ? 1 : 0) {}

    MANTISSA_PORTABLE T update(T gradient, T& velocity, T&, T&) const {
        const T descent = rate_ * gradient;
        const T next = momentum_ * velocity - descent;
        velocity = flushSubnormal(next);
        return nesterov_ != 0 ? momentum_ * next - descent : next;
    }

private:
    T rate_, momentum_;
    T nesterov_;  // 1 or 0. It is not a bool, so that the loop has elements of one width.
};

/// Kingma and Ba's Adam, with both bias corrections folded into the rate. The third slot is AMSGrad's.
template <class T>
class Adam {
public:
    static constexpr size_t kSlots = 3;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {"momentum", "velocity", rule.amsgrad ? "velocity_hat" : nullptr};
    }

    MANTISSA_PORTABLE Adam(const OptimizerRule& rule, double learningRate, double iteration)
        : correctedRate_(T(learningRate * std::sqrt(1 - integerPower(rule.beta2, iteration + 1)) /
                           (1 - integerPower(rule.beta1, iteration + 1)))),
          oneMinusBeta1_(T(1 - rule.beta1)),
          oneMinusBeta2_(T(1 - rule.beta2)),
          epsilon_(T(rule.epsilon)) {}

    MANTISSA_PORTABLE T update(T gradient, T& firstMoment, T& secondMoment, T& maxSecondMoment) const {
        firstMoment = flushSubnormal(firstMoment + (gradient - firstMoment) * oneMinusBeta1_);
        secondMoment = flushSubnormal(secondMoment + (gradient * gradient - secondMoment) * oneMinusBeta2_);
        maxSecondMoment = maxSecondMoment > secondMoment ? maxSecondMoment : secondMoment;
        return -firstMoment * correctedRate_ / (std::sqrt(maxSecondMoment) + epsilon_);
    }

private:
    T correctedRate_, oneMinusBeta1_, oneMinusBeta2_, epsilon_;
};

template <class T>
class RmsProp {
public:
    static constexpr size_t kSlots = 3;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {"velocity", rule.momentum != 0 ? "momentum" : nullptr, rule.centered ? "average_gradient" : nullptr};
    }

    MANTISSA_PORTABLE RmsProp(const OptimizerRule& rule, double learningRate, double /*iteration*/)
        : rate_(T(learningRate)),
          momentum_(T(rule.momentum)),
          rho_(T(rule.rho)),
          oneMinusRho_(T(1 - rule.rho)),
          meanWeight_(rule.centered ? oneMinusRho_ : 0),
          epsilon_(T(rule.epsilon)) {}

    MANTISSA_PORTABLE T update(T gradient, T& meanSquare, T& velocity, T& mean) const {
        meanSquare = flushSubnormal(rho_ * meanSquare + oneMinusRho_ * (gradient * gradient));
        mean = flushSubnormal(rho_ * mean + meanWeight_ * gradient);
        // Rounding can take the centred variance of a steady gradient just below zero.
        const T variance = meanSquare - mean * mean;
        velocity = flushSubnormal(momentum_ * velocity +
                                  rate_ * gradient / std::sqrt((variance < 0 ? T(0) : variance) + epsilon_));
        return -velocity;
    }

private:
    T rate_, momentum_, rho_, oneMinusRho_, meanWeight_, epsilon_;
};

/// The one dispatch on OptimizerKind: calls `use` with the rule's optimizer. Call it outside the loop over elements.
/// `iteration` counts the updates before this one.
template <class T, class Use>
MANTISSA_PORTABLE void withOptimizer(const OptimizerRule& rule, double learningRate, double iteration, const Use& use) {
    switch (rule.kind) {
        case OptimizerKind::Sgd: return use(Sgd<T>(rule, learningRate, iteration));
        case OptimizerKind::Adam:  // Any optimizer may decay its weights, so AdamW differs only in its defaults.
        case OptimizerKind::AdamW: return use(Adam<T>(rule, learningRate, iteration));
        case OptimizerKind::RmsProp: return use(RmsProp<T>(rule, learningRate, iteration));
    }
}

/// The parts of an update that are the same for every optimizer: unscaling and clipping the gradient before it, and
/// decoupled weight decay and Kahan compensation after it.
template <class T>
class UpdateStep {
public:
    /// Stored gradients are `divisor` times the true ones. `squareSum` is the squared norm that clipping goes by.
    MANTISSA_PORTABLE UpdateStep(const OptimizerRule& rule, double learningRate, double divisor, double squareSum)
        : divisor_(T(divisor)),
          clipFactor_(T(rule.clipsByNorm() ? std::fmin(1, rule.clipLimit * divisor / std::sqrt(squareSum)) : 1)),
          clipValue_(rule.clipping == Clipping::Value ? T(rule.clipLimit) : std::numeric_limits<T>::infinity()),
          decay_(T(rule.weightDecay * learningRate)) {}

    MANTISSA_PORTABLE T unscaleAndClip(T stored) const {
        return clamped(stored / divisor_ * clipFactor_, -clipValue_, clipValue_);
    }

    /// The new weight, after weight decay and the optimizer's `change`.
    MANTISSA_PORTABLE T apply(T weight, T change) const { return (weight - weight * decay_) + change; }

    /// Kahan's compensation: the part of `change` that was lost when the weight went from `before` to `after`. It is
    /// computed from the differences, which are small, so it includes the rounding error of T itself.
    MANTISSA_PORTABLE T compensation(T before, T change, T after) const {
        return (change - before * decay_) - (after - before);
    }

    /// Whether exact arithmetic would change the weight.
    MANTISSA_PORTABLE bool isNonZero(T weight, T change) const { return change != weight * decay_; }

private:
    T divisor_, clipFactor_, clipValue_, decay_;
};

}  // namespace math
}  // namespace mantissa
