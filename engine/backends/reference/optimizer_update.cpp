#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Accumulate& op) const {
    const Elements gradient = at(op.gradient), y = at(op.y);
    const double scale = op.round(scalars(op.scalars).lossScale);
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, op.round(gradient[i] / scale) + optional(op.accumulator, i, 0));
}

template <class T, template <class> class Optimizer>
void Interpreter::update(const Update& op, const Optimizer<T>& optimizer) const {
    const StepScalars& now = scalars(op.scalars);
    const math::UpdateStep<T> step = op.step<T>(now, optional(op.sumOfSquares, 0, 0));
    const std::array keys{op.noiseKey(now, 0), op.noiseKey(now, 1), op.noiseKey(now, 2), op.noiseKey(now, 3)};
    const Elements variable = at(op.variable);
    const StepRounder& round = op.arithmetic.round;
    UpdateTally tally;
    for (int64_t i = 0, size = variable.size(); i < size; ++i) {
        const auto weight = static_cast<T>(variable[i]), gradient = static_cast<T>(at(op.gradient)[i]);
        std::array<T, OptimizerRule::kMaxSlots> slots{};
        for (size_t s = 0; s < slots.size(); ++s) slots[s] = static_cast<T>(optional(op.slots[s], i, 0));
        const T change = optimizer.update(round, step.unscaleAndClip(round, gradient), slots[0], slots[1], slots[2]);

        const auto write = [&](TensorId id, T value, size_t tensor) {
            if (id != kNoTensor)
                at(id).set(i, value, op.storageRounding, keys.at(tensor).bits32(static_cast<uint32_t>(i)));
        };
        const T compensated = change + static_cast<T>(optional(op.compensation, i, 0));
        write(op.variable, step.apply(round, weight, compensated), 0);
        if (op.compensation != kNoTensor)
            at(op.compensation)
                .set(i, step.compensation(weight, compensated, static_cast<T>(variable[i])), op.compensationRounding(),
                     0);
        for (size_t s = 0; s < slots.size(); ++s) write(op.slots[s], slots[s], s + 1);
        if (!step.isNonZero(weight, change, gradient)) continue;
        ++tally.attempted;
        tally.lost += variable[i] == weight ? 1 : 0;
    }
    store(op.tally, {tally.attempted, tally.lost});
}

// Float32 arithmetic is part of this operation's definition, since it decides which updates are lost.
void Interpreter::operator()(const Update& op) const {
    const StepScalars& now = scalars(op.scalars);
    const auto run = [&](const auto& optimizer) { update(op, optimizer); };
    if (needsDouble(op, tensors_)) return math::withOptimizer<double>(op.context(now), run);
    math::withOptimizer<float>(op.context(now), run);
}

}  // namespace mantissa::reference
