#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const MatMul& op) const {
    const Elements a = at(op.a), b = at(op.b), y = at(op.y);
    const int64_t rows = y.shape().end()[-2], columns = y.shape().back(), depth = a.size() / (y.size() / columns);
    for (int64_t i = 0, size = y.size(); i < size; ++i) {
        const int64_t batch = i / columns / rows, m = i / columns % rows, n = i % columns;
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
            sum += a[batch * rows * depth + (op.transposeA ? k * rows + m : m * depth + k)] *
                   b[batch * depth * columns + (op.transposeB ? n * depth + k : k * columns + n)];
        }
        if (op.roundsBeforeBias) sum = roundTo(sum, y.type().format);
        y.set(i, sum + optional(op.bias, n, 0));
    }
    apply(op.activation, op.y, op.y);
}

}  // namespace mantissa::reference
