#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const MatMul& op) const {
    const Elements a = at(op.a), b = at(op.b), y = at(op.y);
    const int64_t rows = y.shape()[0], columns = y.shape()[1], depth = a.size() / rows;
    for (int64_t m = 0; m < rows; ++m) {
        for (int64_t n = 0; n < columns; ++n) {
            double sum = 0;
            for (int64_t k = 0; k < depth; ++k) {
                sum += a[op.transposeA ? k * rows + m : m * depth + k] *
                       b[op.transposeB ? n * depth + k : k * columns + n];
            }
            y.set(m * columns + n, sum + optional(op.bias, n, 0));
        }
    }
    apply(op.activation, op.y, op.y);
}

}  // namespace mantissa::reference
