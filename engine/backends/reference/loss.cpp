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

}  // namespace mantissa::reference
