#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Softmax& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t width = x.shape().back();
    for (int64_t first = 0, size = x.size(); first < size; first += width) {
        double top = x[first], total = 0;
        for (int64_t i = first; i < first + width; ++i) top = std::max(top, x[i]);
        for (int64_t i = first; i < first + width; ++i) total += std::exp(x[i] - top);
        for (int64_t i = first; i < first + width; ++i)
            y.set(i, op.isLog ? x[i] - top - std::log(total) : std::exp(x[i] - top) / total);
    }
}

void Interpreter::operator()(const SoftmaxGrad& op) const {
    const Elements y = at(op.y), dy = at(op.dy), dx = at(op.dx);
    const int64_t width = y.shape().back();
    for (int64_t first = 0, size = y.size(); first < size; first += width) {
        double expected = 0;
        for (int64_t i = first; i < first + width; ++i) expected += op.isLog ? dy[i] : y[i] * dy[i];
        for (int64_t i = first; i < first + width; ++i)
            dx.set(i, op.isLog ? dy[i] - std::exp(y[i]) * expected : y[i] * (dy[i] - expected));
    }
}

}  // namespace mantissa::reference
