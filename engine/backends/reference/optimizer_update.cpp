#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Accumulate& op) const {
    const Elements gradient = at(op.gradient), y = at(op.y);
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, gradient[i] / scalars(op.scalars).lossScale + optional(op.accumulator, i, 0));
}

template <class T, template <class> class Optimizer>
void Interpreter::update(const Update& op, const Optimizer<T>& optimizer) const {
    const StepScalars& now = scalars(op.scalars);
    const math::UpdateStep<T> step = op.step<T>(now, optional(op.sumOfSquares, 0, 0));
    const std::array keys{op.noiseKey(now, 0), op.noiseKey(now, 1), op.noiseKey(now, 2), op.noiseKey(now, 3)};
    const Elements variable = at(op.variable);
    UpdateTally tally;
    for (int64_t i = 0, size = variable.size(); i < size; ++i) {
        const auto weight = static_cast<T>(variable[i]), gradient = static_cast<T>(at(op.gradient)[i]);
        std::array<T, OptimizerRule::kMaxSlots> slots{};
        for (size_t s = 0; s < slots.size(); ++s) slots[s] = static_cast<T>(optional(op.slots[s], i, 0));
        const T change = optimizer.update(step.unscaleAndClip(gradient), slots[0], slots[1], slots[2]);

        const auto write = [&](TensorId id, T value, size_t tensor) {
            if (id != kNoTensor)
                at(id).set(i, value, op.storageRounding, keys.at(tensor).bits32(static_cast<uint32_t>(i)));
        };
        const T compensated = change + static_cast<T>(optional(op.compensation, i, 0));
        write(op.variable, step.apply(weight, compensated), 0);
        if (op.compensation != kNoTensor)
            at(op.compensation)
                .set(i, step.compensation(weight, compensated, static_cast<T>(variable[i])), op.compensationRounding(),
                     0);
        for (size_t s = 0; s < slots.size(); ++s) write(op.slots[s], slots[s], s + 1);
        if (!step.isNonZero(weight, change)) continue;
        ++tally.attempted;
        tally.lost += variable[i] == weight ? 1 : 0;
    }
    store(op.tally, {tally.attempted, tally.lost});
}

// Float32 arithmetic is part of this operation's definition, since it decides which updates are lost.
void Interpreter::operator()(const Update& op) const {
    const StepScalars& now = scalars(op.scalars);
    const auto run = [&](const auto& optimizer) { update(op, optimizer); };
    if (needsDouble(op, tensors_)) return math::withOptimizer<double>(op.rule, now.learningRate, now.iteration, run);
    math::withOptimizer<float>(op.rule, now.learningRate, now.iteration, run);
}

}  // namespace mantissa::reference
