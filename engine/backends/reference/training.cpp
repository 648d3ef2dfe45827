#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Loss& op) const {
    const Elements x = at(op.x), target = at(op.target);
    const int64_t width = x.shape().back(), rows = x.size() / width, targetWidth = target.size() / rows;
    const double factor = op.weight * controls(op.controls).lossScale / static_cast<double>(rows);
    std::vector<double> predictions(width), targets(targetWidth), gradient(width);
    math::RowScore total;
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < width; ++i) predictions[i] = x[row * width + i];
        for (int64_t i = 0; i < targetWidth; ++i) targets[i] = target[row * targetWidth + i];
        total += math::scoreRow<double>(op.function, {predictions.data(), targets.data(), gradient.data(), width});
        if (op.dx == kNoTensor) continue;
        for (int64_t i = 0; i < width; ++i) at(op.dx).set(row * width + i, gradient[i] * factor);
    }
    const math::RowScore mean = total.over(static_cast<double>(rows));
    store(op.score, {mean.loss, mean.accuracy, mean.absoluteError, mean.squaredError});
}

void Interpreter::operator()(const Peak& op) const {
    const Elements x = at(op.x);
    double peak = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        if (math::beats(std::abs(x[i]), peak)) peak = std::abs(x[i]);
    }
    store(op.y, {peak});
}

void Interpreter::operator()(const Distance& op) const {
    const Elements x = at(op.x), reference = at(op.reference);
    double apart = 0, length = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        apart += (x[i] - reference[i]) * (x[i] - reference[i]);
        length += reference[i] * reference[i];
    }
    store(op.y, {apart, length});
}

template <class T>
void Interpreter::update(const Update& op) const {
    const Controls& now = controls(op.controls);
    const math::Stepper<T> stepper(op.rule, now.learningRate, now.iteration, now.lossScale);
    const Elements variable = at(op.variable);
    for (int64_t i = 0, size = variable.size(); i < size; ++i) {
        const auto weight = static_cast<T>(variable[i]), gradient = static_cast<T>(at(op.gradient)[i]);
        std::array<T, OptimizerRule::kMaxSlots> slots{};
        for (size_t s = 0; s < slots.size(); ++s) slots[s] = static_cast<T>(optional(op.slots[s], i, 0));
        if (op.rule.isAdam()) {
            variable.set(i, stepper.adam(weight, gradient, slots[0], slots[1], slots[2]));
        } else if (op.rule.kind == OptimizerKind::RmsProp) {
            variable.set(i, stepper.rmsProp(weight, gradient, slots[0], slots[1], slots[2]));
        } else {
            variable.set(i, stepper.sgd(weight, gradient, slots[0]));
        }
        for (size_t s = 0; s < slots.size(); ++s) {
            if (op.slots[s] != kNoTensor) at(op.slots[s]).set(i, slots[s]);
        }
    }
}

// Here float32 arithmetic is part of the definition: it decides which updates are lost.
void Interpreter::operator()(const Update& op) const {
    needsDouble(op, tensors_) ? update<double>(op) : update<float>(op);
}

}  // namespace mantissa::reference
