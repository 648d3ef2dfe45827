#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

using Stepper = math::Stepper<float>;

class UpdateKernel {
public:
    struct Ports {
        FloatPort gradient, variable, compensation;
        std::array<FloatPort, OptimizerRule::kMaxSlots> slots;
    };

    UpdateKernel(const Update& op, const Ports& ports) : op_(op), ports_(ports), tallies_(maxParts()) {}

    void operator()(Addresses at) {
        const StepScalars& now = controlsAt(at, op_.scalars);
        const Stepper stepper = op_.stepper<float>(now, op_.squares == kNoTensor ? 0 : *figuresAt(at, op_.squares));
        const Keys keys{op_.noiseKey(now, 0), op_.noiseKey(now, 1), op_.noiseKey(now, 2), op_.noiseKey(now, 3)};
        std::ranges::fill(tallies_, UpdateTally{});
        const bool isUsual = isPlainAdam();
        parallelRanges(ports_.variable.size(), kBlock, [&](int64_t part, Range range) {
            if (isUsual) return takeAdamStep(at, range, stepper);
            const float* const change = advanceSlots(at, range, stepper, keys);
            if (op_.tally != kNoTensor || ports_.compensation.exists())
                return moveAndCompare(at, range, stepper, keys[0], change, tallies_[part]);
            float* const weight = ports_.variable.read(at, range, 0);
            forEach(range.count, [=](int64_t i) { weight[i] = stepper.moved(weight[i], change[i]); });
            ports_.variable.writeByRule(at, range, weight, keys[0], range.first);
        });
        if (op_.tally == kNoTensor) return;
        UpdateTally total;
        for (const UpdateTally& tally : tallies_) total += tally;
        *reinterpret_cast<UpdateTally*>(at[op_.tally]) = total;
    }

private:
    using Keys = std::array<RandomKey, 1 + OptimizerRule::kMaxSlots>;

    bool isPlainAdam() const {
        return op_.rule.isAdam() && !ports_.slots[2].exists() && !ports_.variable.rounds() &&
               !ports_.slots[0].rounds() && !ports_.slots[1].rounds() && op_.storing == RoundingRule{} &&
               op_.tally == kNoTensor && !ports_.compensation.exists();
    }

    /// In one loop, so that the arithmetic hides behind the memory.
    void takeAdamStep(Addresses at, Range range, const Stepper& stepper) const {
        const Ahead ahead{ports_.variable.after(at, range), ports_.slots[0].after(at, range),
                          ports_.slots[1].after(at, range)};
        forEach(range.count, ahead,
                [stepper, gradient = ports_.gradient.read(at, range, 0), weight = ports_.variable.read(at, range, 1),
                 first = ports_.slots[0].read(at, range, 2), second = ports_.slots[1].read(at, range, 3)](int64_t i) {
                    float largest = 0;
                    weight[i] = stepper.moved(weight[i], stepper.adam(gradient[i], first[i], second[i], largest));
                });
    }

    /// Returns the change to each weight, in scratch slot 4.
    const float* advanceSlots(Addresses at, Range range, const Stepper& stepper, const Keys& keys) const {
        const auto read = [&](size_t s) {
            if (ports_.slots[s].exists()) return ports_.slots[s].read(at, range, 1 + s);
            return std::fill_n(scratch(1 + s, range.count), range.count, 0.0F) - range.count;
        };
        const bool isSgd = op_.rule.kind == OptimizerKind::Sgd;
        const std::array slots{read(0), isSgd ? nullptr : read(1), isSgd ? nullptr : read(2)};
        float *const a = slots[0], *const b = slots[1], *const c = slots[2], *const change = scratch(4, range.count);
        const float* const gradient = ports_.gradient.read(at, range, 0);
        if (isSgd) {
            forEach(range.count, [=](int64_t i) { change[i] = stepper.sgd(gradient[i], a[i]); });
        } else if (op_.rule.isAdam()) {
            forEach(range.count, [=](int64_t i) { change[i] = stepper.adam(gradient[i], a[i], b[i], c[i]); });
        } else {
            forEach(range.count, [=](int64_t i) { change[i] = stepper.rmsProp(gradient[i], a[i], b[i], c[i]); });
        }
        for (size_t s = 0; s < slots.size(); ++s) {
            if (ports_.slots[s].exists()) ports_.slots[s].writeByRule(at, range, slots[s], keys[1 + s], range.first);
        }
        return change;
    }

    /// The slower way to move the weights, which sees what rounding did to each.
    void moveAndCompare(Addresses at, Range range, const Stepper& stepper, RandomKey key, const float* change,
                        UpdateTally& tally) const {
        float* const weight = ports_.variable.read(at, range, 0);
        float* const before = scratch(1, range.count);
        const bool compensates = ports_.compensation.exists();
        float* const owed = compensates ? ports_.compensation.read(at, range, 3) : scratch(3, range.count);
        if (!compensates) std::fill_n(owed, range.count, 0.0F);
        forEach(range.count, [=](int64_t i) {
            before[i] = weight[i];
            weight[i] = stepper.moved(before[i], change[i] + owed[i]);
        });
        ports_.variable.writeByRule(at, range, weight, key, range.first);
        if (compensates) {
            forEach(range.count,
                    [=](int64_t i) { owed[i] = stepper.remainder(before[i], change[i] + owed[i], weight[i]); });
            ports_.compensation.writeByRule(at, range, owed, key, range.first);
        }
        tally += vectorised([=, count = range.count] {
            int32_t attempted = 0, lost = 0;
            for (int64_t i = 0; i < count; ++i) {
                const int32_t attempts = stepper.attempts(before[i], change[i]) ? 1 : 0;
                attempted += attempts;
                lost += weight[i] == before[i] ? attempts : 0;
            }
            return UpdateTally{static_cast<double>(attempted), static_cast<double>(lost)};
        });
    }

    Update op_;
    Ports ports_;
    std::vector<UpdateTally> tallies_;  // By part.
};

}  // namespace

Executable KernelMaker::operator()(const Accumulate& op) const {
    return [op, gradient = port(op.gradient), carried = port(op.carried), y = port(op.y)](Addresses at) {
        const auto scale = static_cast<float>(controlsAt(at, op.scalars).lossScale);
        parallelRanges(y.size(), kBlock, [&](int64_t, Range range) {
            const float* const in = gradient.read(at, range, 0);
            float* const out = y.prepare(at, range, 1);
            forEach(range.count, [=](int64_t i) { out[i] = in[i] / scale; });
            if (carried.exists())
                forEach(range.count, [=, earlier = carried.read(at, range, 2)](int64_t i) { out[i] += earlier[i]; });
            y.write(at, range, out);
        });
    };
}

Executable KernelMaker::operator()(const Update& op) const {
    const auto stored = [&](TensorId id) { return port(id, op.storing); };
    return UpdateKernel(op, {port(op.gradient),
                             stored(op.variable),
                             port(op.compensation, op.storingOfCompensation()),
                             {stored(op.slots[0]), stored(op.slots[1]), stored(op.slots[2])}});
}

}  // namespace mantissa::cpu
