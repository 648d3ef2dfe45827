#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::store(TensorId id, const std::vector<double>& values) const {
    if (id == kNoTensor) return;
    for (int64_t i = 0; i < std::ssize(values); ++i) at(id).set(i, values[i]);
}

void Interpreter::apply(const ElementFunction& function, TensorId x, TensorId y) const {
    if (function.isIdentity() && x == y) return;
    math::withEvaluator<double>(function, [&](const auto& evaluator) {
        for (int64_t i = 0, size = at(y).size(); i < size; ++i) at(y).set(i, evaluator.value(at(x)[i]));
    });
}

double Interpreter::unmaskedRows(TensorId mask, int64_t rows) const {
    double count = 0;
    for (int64_t row = 0; row < rows; ++row) count += isUnmasked(mask, row, rows) ? 1 : 0;
    return std::max(count, 1.0);
}

}  // namespace mantissa::reference
