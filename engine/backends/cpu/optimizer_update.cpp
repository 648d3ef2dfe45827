#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/narrow_update.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

using UpdateStep = math::UpdateStep<float>;

constexpr math::Unrounded kUnrounded;

/// Applies the optimizer's step to one variable and its slots.
class UpdateKernel {
public:
    UpdateKernel(const Update& op, const UpdateAccessors& accessors)
        : op_(op), accessors_(accessors), tallies_(maxParts()) {}

    void operator()(Addresses at) {
        const StepScalars& scalars = stepScalarsAt(at, op_.scalars);
        const UpdateStep step =
            op_.step<float>(scalars, op_.sumOfSquares == kNoTensor ? 0 : *hostScalarsAt(at, op_.sumOfSquares));
        const Keys keys{op_.noiseKey(scalars, 0), op_.noiseKey(scalars, 1), op_.noiseKey(scalars, 2),
                        op_.noiseKey(scalars, 3)};
        std::ranges::fill(tallies_, UpdateTally{});
        const bool fused = canFuse();
        math::withOptimizer<float>(op_.context(scalars), [&](const auto& optimizer) {
            parallelRanges(accessors_.variable.size(), kBlock, [&](int64_t part, Range range) {
                if constexpr (std::remove_cvref_t<decltype(optimizer)>::kSlots >= 2) {
                    if (fused) return updateFused(at, range, step, optimizer);
                }
                const float* const change = updateSlots(at, range, step, optimizer, keys);
                if (op_.tally != kNoTensor || accessors_.compensation.exists())
                    return updateWeightsTracked(at, range, step, keys[0], change, tallies_[part]);
                updateWeights(at, range, step, keys[0], change);
            });
        });
        storeTally(op_, tallies_, at);
    }

private:
    using Keys = std::array<RandomKey, 1 + OptimizerRule::kMaxSlots>;

    /// Whether updateFused() applies: there are exactly two slots, as with Adam or RMSprop with momentum, and all the
    /// state is plain float32. Storing then rounds nothing, so it gives the same bits as the general path.
    bool canFuse() const {
        return accessors_.slots[0].exists() && accessors_.slots[1].exists() && !accessors_.slots[2].exists() &&
               !accessors_.variable.rounds() && !accessors_.slots[0].rounds() && !accessors_.slots[1].rounds() &&
               op_.storageRounding == RoundingRule{} && op_.tally == kNoTensor && !accessors_.compensation.exists();
    }

    /// Updates the slots and the weights in place in one loop, so that the arithmetic overlaps the memory traffic.
    template <class Optimizer>
    void updateFused(Addresses at, Range range, const UpdateStep& step, const Optimizer& optimizer) const {
        const PrefetchHints hints{accessors_.variable.hintAfter(at, range), accessors_.slots[0].hintAfter(at, range),
                                  accessors_.slots[1].hintAfter(at, range)};
        forEach(range.count, hints,
                [step, optimizer, gradient = accessors_.gradient.read(at, range, 0),
                 weight = accessors_.variable.read(at, range, 1), first = accessors_.slots[0].read(at, range, 2),
                 second = accessors_.slots[1].read(at, range, 3)](int64_t i) {
                    float third = 0;
                    const float change = optimizer.update(kUnrounded, step.unscaleAndClip(kUnrounded, gradient[i]),
                                                          first[i], second[i], third);
                    weight[i] = step.apply(kUnrounded, weight[i], change);
                });
    }

    /// Returns the change to each weight, in scratch buffer 4.
    template <class Optimizer>
    const float* updateSlots(Addresses at, Range range, const UpdateStep& step, const Optimizer& optimizer,
                             const Keys& keys) const {
        const auto read = [&](size_t s) -> float* {
            if (s >= Optimizer::kSlots) return nullptr;
            if (accessors_.slots[s].exists()) return accessors_.slots[s].read(at, range, 1 + s);
            return std::fill_n(scratch(1 + s, range.count), range.count, 0.0F) - range.count;
        };
        const std::array slots{read(0), read(1), read(2)};
        float *const a = slots[0], *const b = slots[1], *const c = slots[2], *const change = scratch(4, range.count);
        const float* const gradient = accessors_.gradient.read(at, range, 0);
        forEach(range.count, [=](int64_t i) {
            float unused = 0;
            change[i] = optimizer.update(kUnrounded, step.unscaleAndClip(kUnrounded, gradient[i]),
                                         Optimizer::kSlots > 0 ? a[i] : unused, Optimizer::kSlots > 1 ? b[i] : unused,
                                         Optimizer::kSlots > 2 ? c[i] : unused);
        });
        for (size_t s = 0; s < slots.size(); ++s) {
            if (accessors_.slots[s].exists())
                accessors_.slots[s].writeByRule(at, range, slots[s], keys[1 + s], range.first);
        }
        return change;
    }

    void updateWeights(Addresses at, Range range, const UpdateStep& step, RandomKey key, const float* change) const {
        float* const weight = accessors_.variable.read(at, range, 0);
        forEach(range.count, [=](int64_t i) { weight[i] = step.apply(kUnrounded, weight[i], change[i]); });
        accessors_.variable.writeByRule(at, range, weight, key, range.first);
    }

    /// A slower updateWeights(), which tracks each rounding error for Kahan summation and counts the lost updates.
    void updateWeightsTracked(Addresses at, Range range, const UpdateStep& step, RandomKey key, const float* change,
                              UpdateTally& tally) const {
        float* const weight = accessors_.variable.read(at, range, 0);
        float* const before = scratch(1, range.count);
        const bool compensates = accessors_.compensation.exists();
        float* const residual = compensates ? accessors_.compensation.read(at, range, 3) : scratch(3, range.count);
        if (!compensates) std::fill_n(residual, range.count, 0.0F);
        forEach(range.count, [=](int64_t i) {
            before[i] = weight[i];
            weight[i] = step.apply(kUnrounded, before[i], change[i] + residual[i]);
        });
        accessors_.variable.writeByRule(at, range, weight, key, range.first);
        if (compensates) {
            forEach(range.count,
                    [=](int64_t i) { residual[i] = step.compensation(before[i], change[i] + residual[i], weight[i]); });
            accessors_.compensation.writeByRule(at, range, residual, key, range.first);
        }
        tally += vectorized([=, count = range.count] {
            int32_t attempted = 0, lost = 0;
            for (int64_t i = 0; i < count; ++i) {
                const int32_t attempts = step.isNonZero(before[i], change[i]) ? 1 : 0;
                attempted += attempts;
                lost += weight[i] == before[i] ? attempts : 0;
            }
            return UpdateTally{static_cast<double>(attempted), static_cast<double>(lost)};
        });
    }

    Update op_;
    UpdateAccessors accessors_;
    std::vector<UpdateTally> tallies_;  // One for each parallel part.
};

}  // namespace

Executable KernelFactory::operator()(const Accumulate& op) const {
    return [op, gradient = accessor(op.gradient), accumulator = accessor(op.accumulator),
            y = accessor(op.y)](Addresses at) {
        const auto scale = static_cast<float>(op.round(stepScalarsAt(at, op.scalars).lossScale));
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = gradient.read(at, range, 0);
            float* const out = y.outputBuffer(at, range, 1);
            forEach(range.count, [=](int64_t i) { out[i] = in[i] / scale; });
            if (op.round.rounds()) forEach(range.count, [=, round = op.round](int64_t i) { out[i] = round(out[i]); });
            if (accumulator.exists())
                forEach(range.count,
                        [=, earlier = accumulator.read(at, range, 2)](int64_t i) { out[i] += earlier[i]; });
            y.write(at, range, out);
        });
    };
}

Executable KernelFactory::operator()(const Update& op) const {
    const auto stored = [&](TensorId id) { return accessor(id, op.storageRounding); };
    const UpdateAccessors accessors{accessor(op.gradient),
                                    stored(op.variable),
                                    accessor(op.compensation, op.compensationRounding()),
                                    {stored(op.slots[0]), stored(op.slots[1]), stored(op.slots[2])}};
    if (op.arithmetic.round.rounds()) return makeNarrowUpdate(op, accessors);
    return UpdateKernel(op, accessors);
}

}  // namespace mantissa::cpu
