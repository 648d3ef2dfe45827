#pragma once

// The optimizers' formulas, which every back end compiles. To add an optimizer, give it an OptimizerKind, a class like
// math::Sgd and a case in withOptimizerClass(), and describe its settings in engine/project/optimizers.cpp. One that
// needs more than one element at a time is written in engine/plan/composed_optimizers.cpp.

#include <cmath>
#include <limits>
#include <type_traits>

#include "engine/numerics/rounding.h"
#include "engine/ops/math/elementary_functions.h"
#include "engine/ops/math/optimizer_rule.h"

namespace mantissa {

/// Rounds each constant and each intermediate result of an update to a narrow format. The default rounds nothing.
class StepRounder {
public:
    StepRounder() = default;
    StepRounder(Format format, const RoundingRule& rule)
        : rounds_(true), format_(format), rule_(rule), rounder_(format, rule) {}

    MANTISSA_PORTABLE bool rounds() const { return rounds_; }
    Format format() const { return format_; }
    RoundingRule rule() const { return rule_; }
    bool operator==(const StepRounder& other) const {
        return rounds_ == other.rounds_ && format_ == other.format_ && rule_ == other.rule_;
    }

    template <class T>
    MANTISSA_PORTABLE T operator()(T value) const {
        return rounds_ ? T(rounder_.nearest(static_cast<float>(value))) : value;
    }

private:
    bool rounds_ = false;
    Format format_ = kFloat32;
    RoundingRule rule_{};
    FloatRounder rounder_{kFloat32};
};

/// The ways in which frameworks differ in computing one formula.
struct UpdateArithmetic {
    StepRounder round{};
    /// Whether the loss scale is rounded too before it divides the gradient.
    bool roundsLossScale = false;
    /// Whether centred RMSprop's variance is kept from going below zero.
    bool clampsVariance = true;
    /// Whether a squared norm that is past the range of the arithmetic is infinite when it clips.
    bool normsOverflow = false;

    bool operator==(const UpdateArithmetic&) const = default;
};

namespace math {

/// Flushes a subnormal to zero. A dead unit's moving averages would otherwise decay into the subnormals and stick
/// there, where arithmetic is many times slower.
template <class T>
MANTISSA_PORTABLE T flushSubnormal(T average) {
    return std::abs(average) < std::numeric_limits<T>::min() ? T(0) : average;
}

/// Exponentiation by squaring, since the last bits of pow() differ between maths libraries. The exponent may
/// be infinite, as a count of steps becomes in float16.
MANTISSA_PORTABLE inline double integerPower(double base, double exponent) {
    double result = 1;
    for (auto rest = static_cast<uint64_t>(std::fmin(exponent, 0x1p62)); rest > 0; rest >>= 1U, base *= base)
        result *= (rest & 1U) != 0 ? base : 1;
    return result;
}

/// A StepRounder that is known at compile time to round nothing.
struct Unrounded {
    template <class T>
    MANTISSA_PORTABLE T operator()(T value) const {
        return value;
    }
};

/// What the constants of one update are computed from.
struct UpdateContext {
    const OptimizerRule& rule;
    const UpdateArithmetic& arithmetic;
    double learningRate;
    double iteration;  // The updates before this one.

    MANTISSA_PORTABLE double round(double value) const { return rule.followsTorch ? value : arithmetic.round(value); }
    /// Returns 1 - beta^t. It is 0 if beta rounds to 1, as 0.999 does in bfloat16.
    MANTISSA_PORTABLE double biasCorrection(double beta) const {
        return round(1 - round(integerPower(round(beta), round(iteration + 1))));
    }
};

// Each optimizer is a class that holds one update's constants, computed in double and applied in T. It has:
//
//   kSlots                                   the number of leading slots that update() touches
//   slotNames(rule)                          see OptimizerRule::slotNames()
//   a constructor                            from an UpdateContext
//   update(r, gradient, slot, slot, slot)    advances the slots of one element, and returns the change to its weight
//
// The operations are Keras's, in its order, and r() rounds the result of each as the context's StepRounder does. The
// gradient is already unscaled and clipped. A slot with no name is always passed in as 0. update() must be free of
// branches that would stop a loop over it from vectorising.

template <class T>
class Sgd {
public:
    static constexpr size_t kSlots = 1;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {rule.momentum != 0 ? "momentum" : nullptr};
    }

    MANTISSA_PORTABLE explicit Sgd(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))),
          momentum_(T(now.round(now.rule.momentum))),
          nesterov_(now.rule.nesterov ? 1 : 0) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& velocity, T&, T&) const {
        const T descent = r(rate_ * gradient);
        const T next = r(r(momentum_ * velocity) - descent);
        velocity = flushSubnormal(next);
        return nesterov_ != 0 ? r(r(momentum_ * next) - descent) : next;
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

    MANTISSA_PORTABLE explicit Adam(const UpdateContext& now)
        : correctedRate_(T(correctedRate(now))),
          oneMinusBeta1_(T(now.round(1 - now.rule.beta1))),
          oneMinusBeta2_(T(now.round(1 - now.rule.beta2))),
          epsilon_(T(now.round(now.rule.epsilon))) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& firstMoment, T& secondMoment, T& maxSecondMoment) const {
        firstMoment = flushSubnormal(r(firstMoment + r(r(gradient - firstMoment) * oneMinusBeta1_)));
        secondMoment = flushSubnormal(r(secondMoment + r(r(r(gradient * gradient) - secondMoment) * oneMinusBeta2_)));
        maxSecondMoment = maxSecondMoment > secondMoment ? maxSecondMoment : secondMoment;
        return r(r(-firstMoment * correctedRate_) / r(r(std::sqrt(maxSecondMoment)) + epsilon_));
    }

private:
    MANTISSA_PORTABLE static double correctedRate(const UpdateContext& now) {
        const double rate = now.round(now.learningRate * now.rule.adamRateRatio);
        const double root = now.round(std::sqrt(now.biasCorrection(now.rule.beta2)));
        return now.round(now.round(rate * root) / now.biasCorrection(now.rule.beta1));
    }

    T correctedRate_, oneMinusBeta1_, oneMinusBeta2_, epsilon_;
};

/// torch.optim.SGD, whose buffer sums the gradients without the learning rate. As in the next class, r() rounds the
/// result of each of ATen's kernels, and the last of those also adds the change to the weight.
template <class T>
class TorchSgd {
public:
    static constexpr size_t kSlots = 1;
    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {rule.momentum != 0 ? "momentum_buffer" : nullptr};
    }

    MANTISSA_PORTABLE explicit TorchSgd(const UpdateContext& now)
        : rate_(T(now.learningRate)), momentum_(T(now.rule.momentum)), nesterov_(now.rule.nesterov ? 1 : 0) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& buffer, T&, T&) const {
        const T next = r(r(buffer * momentum_) + gradient);
        buffer = flushSubnormal(next);
        return -rate_ * (nesterov_ != 0 ? r(gradient + momentum_ * next) : next);
    }

private:
    T rate_, momentum_, nesterov_;
};

/// torch.optim.Adam, which adds epsilon after the second moment's bias correction.
template <class T>
class TorchAdam {
public:
    static constexpr size_t kSlots = 3;
    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) { return Adam<T>::slotNames(rule); }

    MANTISSA_PORTABLE explicit TorchAdam(const UpdateContext& now)
        : stepSize_(T(now.learningRate * now.rule.adamRateRatio / now.biasCorrection(now.rule.beta1))),
          rootCorrection_(T(1 / std::sqrt(now.biasCorrection(now.rule.beta2)))),
          oneMinusBeta1_(T(1 - now.rule.beta1)),
          beta2_(T(now.rule.beta2)),
          oneMinusBeta2_(T(1 - now.rule.beta2)),
          epsilon_(T(now.rule.epsilon)) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& firstMoment, T& secondMoment, T& maxSecondMoment) const {
        firstMoment = flushSubnormal(r(firstMoment + (gradient - firstMoment) * oneMinusBeta1_));
        secondMoment = flushSubnormal(r(r(secondMoment * beta2_) + oneMinusBeta2_ * gradient * gradient));
        maxSecondMoment = maxSecondMoment > secondMoment ? maxSecondMoment : secondMoment;
        return -stepSize_ * (firstMoment / r(r(r(std::sqrt(maxSecondMoment)) * rootCorrection_) + epsilon_));
    }

private:
    T stepSize_, rootCorrection_, oneMinusBeta1_, beta2_, oneMinusBeta2_, epsilon_;
};

template <class T>
class RmsProp {
public:
    static constexpr size_t kSlots = 3;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule& rule) {
        return {"velocity", rule.momentum != 0 ? "momentum" : nullptr, rule.centered ? "average_gradient" : nullptr};
    }

    MANTISSA_PORTABLE explicit RmsProp(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))),
          momentum_(T(now.round(now.rule.momentum))),
          rho_(T(now.round(now.rule.rho))),
          oneMinusRho_(T(now.round(1 - now.rule.rho))),
          meanWeight_(now.rule.centered ? oneMinusRho_ : 0),
          epsilon_(T(now.round(now.rule.epsilon))),
          minVariance_(now.arithmetic.clampsVariance ? 0 : -std::numeric_limits<T>::infinity()) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& meanSquare, T& velocity, T& mean) const {
        meanSquare = flushSubnormal(r(r(rho_ * meanSquare) + r(oneMinusRho_ * r(gradient * gradient))));
        mean = flushSubnormal(r(r(rho_ * mean) + r(meanWeight_ * gradient)));
        // Rounding can take the centred variance of a steady gradient just below zero.
        const T variance = r(meanSquare - r(mean * mean));
        const T divisor = r(std::sqrt(r((variance < minVariance_ ? minVariance_ : variance) + epsilon_)));
        velocity = flushSubnormal(r(r(momentum_ * velocity) + r(r(rate_ * gradient) / divisor)));
        return -velocity;
    }

private:
    T rate_, momentum_, rho_, oneMinusRho_, meanWeight_, epsilon_, minVariance_;
};

/// Adam with a decaying maximum of the gradient's magnitude in place of its second moment.
template <class T>
class Adamax {
public:
    static constexpr size_t kSlots = 2;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule&) { return {"momentum", "norm"}; }

    MANTISSA_PORTABLE explicit Adamax(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))),
          correction_(T(now.biasCorrection(now.rule.beta1))),
          oneMinusBeta1_(T(now.round(1 - now.rule.beta1))),
          beta2_(T(now.round(now.rule.beta2))),
          epsilon_(T(now.round(now.rule.epsilon))) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& firstMoment, T& norm, T&) const {
        firstMoment = flushSubnormal(r(firstMoment + r(r(gradient - firstMoment) * oneMinusBeta1_)));
        const T decayed = r(beta2_ * norm), magnitude = std::abs(gradient);
        norm = flushSubnormal(decayed > magnitude ? decayed : magnitude);
        return -r(r(rate_ * firstMoment) / r(correction_ * r(norm + epsilon_)));
    }

private:
    T rate_, correction_, oneMinusBeta1_, beta2_, epsilon_;
};

template <class T>
class Adagrad {
public:
    static constexpr size_t kSlots = 1;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule&) { return {"accumulator"}; }

    MANTISSA_PORTABLE explicit Adagrad(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))), epsilon_(T(now.round(now.rule.epsilon))) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& sumOfSquares, T&, T&) const {
        sumOfSquares = flushSubnormal(r(sumOfSquares + r(gradient * gradient)));
        return -r(r(rate_ * gradient) / r(std::sqrt(r(sumOfSquares + epsilon_))));
    }

private:
    T rate_, epsilon_;
};

template <class T>
class Adadelta {
public:
    static constexpr size_t kSlots = 2;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule&) {
        return {"accumulated_grad", "accumulated_delta_var"};
    }

    MANTISSA_PORTABLE explicit Adadelta(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))),
          rho_(T(now.round(now.rule.rho))),
          oneMinusRho_(T(now.round(1 - now.rule.rho))),
          epsilon_(T(now.round(now.rule.epsilon))) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& meanSquare, T& meanSquareDelta, T&) const {
        meanSquare = flushSubnormal(r(r(rho_ * meanSquare) + r(oneMinusRho_ * r(gradient * gradient))));
        const T delta =
            -r(r(r(std::sqrt(r(meanSquareDelta + epsilon_))) * gradient) / r(std::sqrt(r(meanSquare + epsilon_))));
        meanSquareDelta = flushSubnormal(r(r(rho_ * meanSquareDelta) + r(oneMinusRho_ * r(delta * delta))));
        return r(rate_ * delta);
    }

private:
    T rate_, rho_, oneMinusRho_, epsilon_;
};

/// Chen and others' Lion, which moves each weight by the learning rate, against the sign of its momentum.
template <class T>
class Lion {
public:
    static constexpr size_t kSlots = 1;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule&) { return {"momentum"}; }

    MANTISSA_PORTABLE explicit Lion(const UpdateContext& now)
        : rate_(T(now.round(now.learningRate))),
          beta1_(T(now.round(now.rule.beta1))),
          beta2_(T(now.round(now.rule.beta2))),
          oneMinusBeta1_(T(now.round(1 - now.round(now.rule.beta1)))),
          oneMinusBeta2_(T(now.round(1 - now.round(now.rule.beta2)))) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round& r, T gradient, T& momentum, T&, T&) const {
        const T direction = r(r(momentum * beta1_) + r(gradient * oneMinusBeta1_));
        momentum = flushSubnormal(r(r(momentum * beta2_) + r(gradient * oneMinusBeta2_)));
        return -rate_ * (direction > 0 ? T(1) : (direction < 0 ? T(-1) : direction));
    }

private:
    T rate_, beta1_, beta2_, oneMinusBeta1_, oneMinusBeta2_;
};

/// Stands for an optimizer that the planner composes from other operations. They leave the change in the one slot.
template <class T>
class Composed {
public:
    static constexpr size_t kSlots = 1;

    static OptimizerRule::SlotNames slotNames(const OptimizerRule&) { return {"change"}; }

    MANTISSA_PORTABLE explicit Composed(const UpdateContext&) {}

    template <class Round>
    MANTISSA_PORTABLE T update(const Round&, T, T& change, T&, T&) const {
        return change;
    }
};

/// The one dispatch on OptimizerKind: calls `use` with the std::type_identity of its class.
template <class T, class Use>
MANTISSA_PORTABLE void withOptimizerClass(OptimizerKind kind, bool followsTorch, const Use& use) {
    switch (kind) {
        case OptimizerKind::Sgd:
            return followsTorch ? use(std::type_identity<TorchSgd<T>>()) : use(std::type_identity<Sgd<T>>());
        case OptimizerKind::Adam:  // Any optimizer may decay its weights, so AdamW differs only in its defaults.
        case OptimizerKind::AdamW:
            return followsTorch ? use(std::type_identity<TorchAdam<T>>()) : use(std::type_identity<Adam<T>>());
        case OptimizerKind::RmsProp: return use(std::type_identity<RmsProp<T>>());
        case OptimizerKind::Adamax: return use(std::type_identity<Adamax<T>>());
        case OptimizerKind::Adagrad: return use(std::type_identity<Adagrad<T>>());
        case OptimizerKind::Adadelta: return use(std::type_identity<Adadelta<T>>());
        case OptimizerKind::Lion: return use(std::type_identity<Lion<T>>());
        case OptimizerKind::Nadam:
        case OptimizerKind::Adafactor:
        case OptimizerKind::Lamb:
        case OptimizerKind::Muon: return use(std::type_identity<Composed<T>>());
    }
}

/// Calls `use` with the rule's optimizer. Call it outside the loop over elements.
template <class T, class Use>
MANTISSA_PORTABLE void withOptimizer(const UpdateContext& now, const Use& use) {
    withOptimizerClass<T>(now.rule.kind, now.rule.followsTorch,
                          [&]<class Class>(std::type_identity<Class>) { use(Class(now)); });
}

/// The parts of an update that are the same for every optimizer: unscaling and clipping the gradient before it, and
/// decoupled weight decay and Kahan compensation after it.
template <class T>
class UpdateStep {
public:
    /// Stored gradients are `divisor` times the true ones. `squareSum` is the squared norm that clipping goes by.
    MANTISSA_PORTABLE UpdateStep(const UpdateContext& now, double divisor, double squareSum)
        : divisor_(T(now.arithmetic.roundsLossScale ? now.round(divisor) : divisor)),
          clipFactor_(T(clipFactor(now, divisor, squareSum))),
          clipValue_(now.rule.clipping == Clipping::Value ? T(now.rule.clipLimit) : std::numeric_limits<T>::infinity()),
          kept_(T(decaysByFactor(now) ? 1 - now.learningRate * now.rule.weightDecay : 1)),
          decay_(T(decaysByFactor(now)
                       ? 0
                       : now.round(now.rule.weightDecay * (now.arithmetic.round.rounds() ? 1 : now.learningRate)))),
          decayRate_(T(now.arithmetic.round.rounds() ? now.round(now.learningRate) : 1)),
          gradientWeight_(now.arithmetic.round.rounds() && now.learningRate != 0 ? 1 : 0) {}

    /// Whether unscaleAndClip() only rounds.
    bool keepsGradient() const { return divisor_ == 1 && clipFactor_ == 1 && std::isinf(clipValue_); }
    bool decays() const { return decay_ != 0 || kept_ != 1; }

    template <class Round>
    MANTISSA_PORTABLE T unscaleAndClip(const Round& r, T stored) const {
        return r(clamped(stored / divisor_ * clipFactor_, -clipValue_, clipValue_));
    }

    /// The new weight, after weight decay and the optimizer's `change`.
    template <class Round>
    MANTISSA_PORTABLE T apply(const Round& r, T weight, T change) const {
        // kept_ is 1 unless steps are rounded, and the GPU's kernel has no register to spare for it.
        const T kept = std::is_same_v<Round, Unrounded> ? weight : weight * kept_;
        return r(r(kept - r(r(weight * decay_) * decayRate_)) + change);
    }

    /// Kahan's compensation: the part of `change` that was lost when the weight went from `before` to `after`. It is
    /// computed from the differences, which are small, so it includes the rounding error of T itself.
    MANTISSA_PORTABLE T compensation(T before, T change, T after) const {
        return (change - before * decay_ * decayRate_) - (after - before);
    }

    /// Whether exact arithmetic would change the weight.
    MANTISSA_PORTABLE bool isNonZero(T weight, T change) const { return change != weight * decay_ * decayRate_; }
    /// The same, where the steps may be rounded. A change can then vanish on the way, so any gradient counts.
    MANTISSA_PORTABLE bool isNonZero(T weight, T change, T stored) const {
        return (isNonZero(weight, change) ? T(1) : std::abs(stored) * gradientWeight_) > 0;
    }

private:
    /// torch.optim multiplies the weight by one factor, which differs from subtracting only where steps are rounded.
    MANTISSA_PORTABLE static bool decaysByFactor(const UpdateContext& now) {
        return now.rule.followsTorch && now.arithmetic.round.rounds();
    }

    MANTISSA_PORTABLE static double clipFactor(const UpdateContext& now, double divisor, double squareSum) {
        if (!now.rule.clipsByNorm()) return 1;
        if (now.arithmetic.normsOverflow && squareSum / divisor / divisor > std::numeric_limits<T>::max())
            return now.rule.clipping == Clipping::GlobalNorm ? std::numeric_limits<double>::quiet_NaN() : 0;
        return std::fmin(1, now.rule.clipLimit * divisor / std::sqrt(squareSum));
    }

    T divisor_, clipFactor_, clipValue_;
    T kept_;
    T decay_, decayRate_;  // If no step is rounded, decay_ is their product and decayRate_ is 1.
    T gradientWeight_;     // 1 if a gradient alone counts as an update, and otherwise 0.
};

}  // namespace math

/// Whether the first update of a weight whose gradient is 0 is finite. It is not if a divisor has been rounded to 0.
bool survivesZeroGradient(const OptimizerRule& rule, const UpdateArithmetic& arithmetic);

}  // namespace mantissa
