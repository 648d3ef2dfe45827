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
        const math::LossRow<double> values{predictions.data(), targets.data(), gradient.data(), width};
        total += isUnmasked(op.mask, row, rows) ? math::scoreRow(op.function, values)
                                                : math::scoreMaskedRow(op.function, values);
        if (op.dx == kNoTensor) continue;
        for (int64_t i = 0; i < width; ++i) at(op.dx).set(row * width + i, gradient[i] * factor);
    }
    const math::RowScore mean = total.mean(static_cast<double>(rows));
    store(op.score, {mean.loss, mean.accuracy, mean.absoluteError, mean.squaredError, mean.counted});
}

}  // namespace mantissa::reference
