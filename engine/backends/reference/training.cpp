#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Loss& op) const {
    const Elements x = at(op.x), target = at(op.target);
    const int64_t width = x.shape().back(), rows = x.size() / width, targetWidth = target.size() / rows;
    const double factor = op.weight * scalars(op.scalars).lossScale / unmaskedRows(op.mask, rows);
    std::vector<double> predictions(width), targets(targetWidth), gradient(width);
    math::RowScore total;
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < width; ++i) predictions[i] = x[row * width + i];
        for (int64_t i = 0; i < targetWidth; ++i) targets[i] = target[row * targetWidth + i];
        const bool counted = isUnmasked(op.mask, row, rows);
        if (counted)
            total += math::scoreRow<double>(op.function, {predictions.data(), targets.data(), gradient.data(), width});
        if (op.dx == kNoTensor) continue;
        for (int64_t i = 0; i < width; ++i) at(op.dx).set(row * width + i, counted ? gradient[i] * factor : 0);
    }
    const math::RowScore mean = total.mean(static_cast<double>(rows));
    store(op.score, {mean.loss, mean.accuracy, mean.absoluteError, mean.squaredError, mean.counted});
}

void Interpreter::operator()(const Penalty& op) const {
    const Elements x = at(op.x);
    const double scale = scalars(op.scalars).lossScale;
    LongSum total = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        total += math::penalty(op.regularizer, x[i]);
        if (op.dx != kNoTensor)
            at(op.dx).set(i, math::penaltySlope(op.regularizer.l1 * scale, op.regularizer.l2 * scale, x[i]));
    }
    store(op.y, {static_cast<double>(total)});
}

void Interpreter::operator()(const SquareSum& op) const {
    LongSum total = 0;
    for (const TensorId term : op.terms) {
        const Elements x = at(term);
        for (int64_t i = 0, size = x.size(); i < size; ++i) total += x[i] * x[i];
    }
    store(op.y, {static_cast<double>(total)});
}

void Interpreter::operator()(const Amax& op) const {
    const Elements x = at(op.x);
    double peak = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        if (math::beats(std::abs(x[i]), peak)) peak = std::abs(x[i]);
    }
    store(op.y, {peak});
}

void Interpreter::operator()(const Distance& op) const {
    const Elements x = at(op.x), reference = at(op.reference);
    LongSum errorSquares = 0, referenceSquares = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        errorSquares += (x[i] - reference[i]) * (x[i] - reference[i]);
        referenceSquares += reference[i] * reference[i];
    }
    store(op.y, {static_cast<double>(errorSquares), static_cast<double>(referenceSquares)});
}

void Interpreter::operator()(const Accumulate& op) const {
    const Elements gradient = at(op.gradient), y = at(op.y);
    for (int64_t i = 0, size = y.size(); i < size; ++i)
        y.set(i, gradient[i] / scalars(op.scalars).lossScale + optional(op.carried, i, 0));
}

template <class T, template <class> class Optimizer>
void Interpreter::update(const Update& op, const Optimizer<T>& optimizer) const {
    const StepScalars& now = scalars(op.scalars);
    const math::UpdateStep<T> step = op.step<T>(now, optional(op.squares, 0, 0));
    const std::array keys{op.noiseKey(now, 0), op.noiseKey(now, 1), op.noiseKey(now, 2), op.noiseKey(now, 3)};
    const Elements variable = at(op.variable);
    UpdateTally tally;
    for (int64_t i = 0, size = variable.size(); i < size; ++i) {
        const auto weight = static_cast<T>(variable[i]), gradient = static_cast<T>(at(op.gradient)[i]);
        std::array<T, OptimizerRule::kMaxSlots> slots{};
        for (size_t s = 0; s < slots.size(); ++s) slots[s] = static_cast<T>(optional(op.slots[s], i, 0));
        const T change = optimizer.update(step.unscaleAndClip(gradient), slots[0], slots[1], slots[2]);

        const auto write = [&](TensorId id, T value, size_t tensor) {
            if (id != kNoTensor) at(id).set(i, value, op.storing, keys.at(tensor).bits32(static_cast<uint32_t>(i)));
        };
        const T compensated = change + static_cast<T>(optional(op.compensation, i, 0));
        write(op.variable, step.apply(weight, compensated), 0);
        if (op.compensation != kNoTensor)
            at(op.compensation)
                .set(i, step.compensation(weight, compensated, static_cast<T>(variable[i])), op.storingOfCompensation(),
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

void Interpreter::operator()(const CheckFinite& op) const {
    for (const FiniteCheck& check : op.checks) {
        if (!check.holds(at(check.peak)[0], scalars(op.scalars).lossScale)) store(op.foundInf, {1});
    }
    store(op.y, {at(op.foundInf)[0]});
}

}  // namespace mantissa::reference
