#pragma once

#include "engine/backends/gpu/kernels/launch_patterns.h"

namespace mantissa::gpu {

/// Unscales a gradient and adds it to the optional accumulator.
template <class T>
struct AccumulateGradientKernel {
    const StepScalars* stepScalars;
    In gradient, accumulator;
    Out y;
    StepRounder round;

    MANTISSA_PORTABLE void operator()(const PackPosition& at) const {
        const auto scale = static_cast<T>(round(stepScalars->lossScale));
        const Pack<T> gradients = gradient.load<T>(at.elements), sums = accumulator.loadOr(at.elements, T(0));
        y.set(at.elements, Pack<T>::of([&](Index k) { return round(gradients[k] / scale) + sums[k]; }));
    }
};

/// Holds the constants of any optimizer, which are slow to compute. A kernel can then dispatch on the optimizer inside
/// its loop, and needs only one copy of its loads and stores.
template <class T>
class AnyOptimizer {
public:
    MANTISSA_INLINE explicit AnyOptimizer(const math::UpdateContext& now) {
        math::withOptimizerClass<T>(now.rule.kind, now.rule.followsTorch, [&]<class Class>(std::type_identity<Class>) {
            static_assert(sizeof(Class) <= sizeof(constants_));
            new (constants_.data()) Class(now);
        });
    }

    /// `rule` is the one that it was made with. Read from the kernel's arguments, it takes no registers.
    template <class Use>
    MANTISSA_INLINE void visit(const OptimizerRule& rule, const Use& use) const {
        math::withOptimizerClass<T>(rule.kind, rule.followsTorch, [&]<class Class>(std::type_identity<Class>) {
            use(*reinterpret_cast<const Class*>(constants_.data()));
        });
    }

private:
    alignas(T) std::array<std::byte, 8 * sizeof(T)> constants_{};
};

/// What differs among the variables that one OptimizerUpdateKernel updates.
struct UpdatedVariable {
    /// The variable, its slots, and its compensation.
    static constexpr Index kStates = OptimizerRule::kMaxSlots + 2, kCompensation = kStates - 1;

    In gradient;
    std::array<void*, kStates> states;
    RandomKey key{};
    const double* sumOfSquares;
    UpdateTally* tally;
};

/// Applies the optimizer's step to variables that share their settings and formats. It counts lost updates on the way.
/// The code that rounds each step of the formula is long, and so it is a kernel of its own.
template <class T, bool RoundsSteps>
struct OptimizerUpdateKernel {
    using Tensor = UpdatedVariable;
    /// The number of nonzero updates, and how many of them were lost to rounding.
    using Sum = SumPair<Index>;

    Update op;
    const StepScalars* stepScalars;
    std::array<Storage, Tensor::kStates> storages;
    std::array<Rounder, Tensor::kStates> rounders;

    MANTISSA_PORTABLE Sum operator()(const Tensor& tensor, const PackRange& packs) const {
        const StepScalars now = *stepScalars;
        const math::UpdateStep<T> step = op.step<T>(now, tensor.sumOfSquares == nullptr ? 0 : *tensor.sumOfSquares);
        const AnyOptimizer<T> anyOptimizer(op.context(now));
        Sum counts;
        packs.forEach([&](Span span) {
            const auto load = [&](Index s) { return In{tensor.states[s], storages[s]}.loadOr(span, T(0)); };
            const Pack<T> weights = load(0), gradients = tensor.gradient.load<T>(span);
            std::array<Pack<T>, Tensor::kStates> next{weights, load(1), load(2), load(3), load(4)};
            Pack<T> changes{};
            anyOptimizer.visit(op.rule, [&](const auto& optimizer) {
                forEach([&](Index k) {
                    changes[k] = optimizer.update(round(), step.unscaleAndClip(round(), gradients[k]), next[1][k],
                                                  next[2][k], next[3][k]);
                });
            });
            Pack<T>& compensations = next[Tensor::kCompensation];
            compensations += changes;
            forEach([&](Index k) { next[0][k] = step.apply(round(), weights[k], compensations[k]); });
            repeat<Tensor::kStates>([&](Index s) {
                if (tensor.states[s] == nullptr) return;
                if (s == Tensor::kCompensation)
                    forEach([&](Index k) {
                        compensations[k] = step.compensation(weights[k], compensations[k], next[0][k]);
                    });
                const bool isRandom = op.storageRounding.mode == RoundingMode::Stochastic;
                next[s] =
                    rounders[s](next[s], isRandom ? Update::noiseKey(tensor.key, now, s) : tensor.key, span.first);
                Destination{tensor.states[s], storages[s]}.put(span, next[s]);
            });
            if (tensor.tally == nullptr) return;
            counts += sumOverLanes(span, [&](Index k) {
                const bool isAttempted = step.isNonZero(weights[k], changes[k], gradients[k]);
                return Sum{isAttempted ? 1U : 0U, isAttempted && next[0][k] == weights[k] ? 1U : 0U};
            });
        });
        return counts;
    }

    MANTISSA_PORTABLE void finish(const Tensor& tensor, const Sum& counts) const {
        *tensor.tally = {static_cast<double>(counts.first), static_cast<double>(counts.second)};
    }

    MANTISSA_INLINE decltype(auto) round() const {
        if constexpr (RoundsSteps) {
            return (op.arithmetic.round);
        } else {
            return math::Unrounded{};
        }
    }

    template <class Work>
    MANTISSA_INLINE static void forEach(const Work& work) {
        repeat<kPackSize, !RoundsSteps>(work);
    }
};

}  // namespace mantissa::gpu
