#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

using UpdateStep = math::UpdateStep<float>;

class UpdateKernel {
public:
    struct Ports {
        FloatPort gradient, variable, compensation;
        std::array<FloatPort, OptimizerRule::kMaxSlots> slots;
    };

    UpdateKernel(const Update& op, const Ports& ports) : op_(op), ports_(ports), tallies_(maxParts()) {}

    void operator()(Addresses at) {
        const StepScalars& now = stepScalarsAt(at, op_.scalars);
        const UpdateStep step =
            op_.step<float>(now, op_.sumOfSquares == kNoTensor ? 0 : *hostScalarsAt(at, op_.sumOfSquares));
        const Keys keys{op_.noiseKey(now, 0), op_.noiseKey(now, 1), op_.noiseKey(now, 2), op_.noiseKey(now, 3)};
        std::ranges::fill(tallies_, UpdateTally{});
        const bool fused = canFuse();
        math::withOptimizer<float>(op_.rule, now.learningRate, now.iteration, [&](const auto& optimizer) {
            parallelRanges(ports_.variable.size(), kBlock, [&](int64_t part, Range range) {
                if (fused) return updateFused(at, range, step, optimizer);
                const float* const change = updateSlots(at, range, step, optimizer, keys);
                if (op_.tally != kNoTensor || ports_.compensation.exists())
                    return updateWeightsTracked(at, range, step, keys[0], change, tallies_[part]);
                updateWeights(at, range, step, keys[0], change);
            });
        });
        if (op_.tally == kNoTensor) return;
        UpdateTally total;
        for (const UpdateTally& tally : tallies_) total += tally;
        *reinterpret_cast<UpdateTally*>(at[op_.tally]) = total;
    }

private:
    using Keys = std::array<RandomKey, 1 + OptimizerRule::kMaxSlots>;

    /// Whether updateFused() applies: there are exactly two slots, as with Adam or RMSprop with momentum, and all the
    /// state is plain float32. Storing then rounds nothing, so it gives the same bits as the general path.
    bool canFuse() const {
        return ports_.slots[0].exists() && ports_.slots[1].exists() && !ports_.slots[2].exists() &&
               !ports_.variable.rounds() && !ports_.slots[0].rounds() && !ports_.slots[1].rounds() &&
               op_.storageRounding == RoundingRule{} && op_.tally == kNoTensor && !ports_.compensation.exists();
    }

    /// Updates the slots and the weights in place in one loop, so that the arithmetic overlaps the memory traffic.
    template <class Optimizer>
    void updateFused(Addresses at, Range range, const UpdateStep& step, const Optimizer& optimizer) const {
        const Ahead ahead{ports_.variable.after(at, range), ports_.slots[0].after(at, range),
                          ports_.slots[1].after(at, range)};
        forEach(range.count, ahead,
                [step, optimizer, gradient = ports_.gradient.read(at, range, 0),
                 weight = ports_.variable.read(at, range, 1), first = ports_.slots[0].read(at, range, 2),
                 second = ports_.slots[1].read(at, range, 3)](int64_t i) {
                    float third = 0;
                    const float change = optimizer.update(step.unscaleAndClip(gradient[i]), first[i], second[i], third);
                    weight[i] = step.apply(weight[i], change);
                });
    }

    /// Returns the change to each weight, in scratch buffer 4.
    template <class Optimizer>
    const float* updateSlots(Addresses at, Range range, const UpdateStep& step, const Optimizer& optimizer,
                             const Keys& keys) const {
        const auto read = [&](size_t s) -> float* {
            if (s >= Optimizer::kSlots) return nullptr;
            if (ports_.slots[s].exists()) return ports_.slots[s].read(at, range, 1 + s);
            return std::fill_n(scratch(1 + s, range.count), range.count, 0.0F) - range.count;
        };
        const std::array slots{read(0), read(1), read(2)};
        float *const a = slots[0], *const b = slots[1], *const c = slots[2], *const change = scratch(4, range.count);
        const float* const gradient = ports_.gradient.read(at, range, 0);
        forEach(range.count, [=](int64_t i) {
            float unused = 0;
            change[i] = optimizer.update(step.unscaleAndClip(gradient[i]), Optimizer::kSlots > 0 ? a[i] : unused,
                                         Optimizer::kSlots > 1 ? b[i] : unused, Optimizer::kSlots > 2 ? c[i] : unused);
        });
        for (size_t s = 0; s < slots.size(); ++s) {
            if (ports_.slots[s].exists()) ports_.slots[s].writeByRule(at, range, slots[s], keys[1 + s], range.first);
        }
        return change;
    }

    void updateWeights(Addresses at, Range range, const UpdateStep& step, RandomKey key, const float* change) const {
        float* const weight = ports_.variable.read(at, range, 0);
        forEach(range.count, [=](int64_t i) { weight[i] = step.apply(weight[i], change[i]); });
        ports_.variable.writeByRule(at, range, weight, key, range.first);
    }

    /// A slower updateWeights(), which tracks each rounding error for Kahan summation and counts the lost updates.
    void updateWeightsTracked(Addresses at, Range range, const UpdateStep& step, RandomKey key, const float* change,
                              UpdateTally& tally) const {
        float* const weight = ports_.variable.read(at, range, 0);
        float* const before = scratch(1, range.count);
        const bool compensates = ports_.compensation.exists();
        float* const residual = compensates ? ports_.compensation.read(at, range, 3) : scratch(3, range.count);
        if (!compensates) std::fill_n(residual, range.count, 0.0F);
        forEach(range.count, [=](int64_t i) {
            before[i] = weight[i];
            weight[i] = step.apply(before[i], change[i] + residual[i]);
        });
        ports_.variable.writeByRule(at, range, weight, key, range.first);
        if (compensates) {
            forEach(range.count,
                    [=](int64_t i) { residual[i] = step.compensation(before[i], change[i] + residual[i], weight[i]); });
            ports_.compensation.writeByRule(at, range, residual, key, range.first);
        }
        tally += vectorised([=, count = range.count] {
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
    Ports ports_;
    std::vector<UpdateTally> tallies_;  // One for each parallel part.
};

}  // namespace

Executable KernelMaker::operator()(const Accumulate& op) const {
    return [op, gradient = port(op.gradient), accumulator = port(op.accumulator), y = port(op.y)](Addresses at) {
        const auto scale = static_cast<float>(stepScalarsAt(at, op.scalars).lossScale);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = gradient.read(at, range, 0);
            float* const out = y.prepare(at, range, 1);
            forEach(range.count, [=](int64_t i) { out[i] = in[i] / scale; });
            if (accumulator.exists())
                forEach(range.count,
                        [=, earlier = accumulator.read(at, range, 2)](int64_t i) { out[i] += earlier[i]; });
            y.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const Update& op) const {
    const auto stored = [&](TensorId id) { return port(id, op.storageRounding); };
    return UpdateKernel(op, {port(op.gradient),
                             stored(op.variable),
                             port(op.compensation, op.compensationRounding()),
                             {stored(op.slots[0]), stored(op.slots[1]), stored(op.slots[2])}});
}

}  // namespace mantissa::cpu
