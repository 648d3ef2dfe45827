#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Concat& op) const {
    const Elements y = at(op.y);
    const int64_t outer = elementCount(y.shape(), 0, op.axis);
    int64_t next = 0;
    for (int64_t row = 0; row < outer; ++row) {
        for (const TensorId part : op.parts) {
            const int64_t width = at(part).size() / outer;
            for (int64_t i = 0; i < width; ++i) y.set(next++, at(part)[row * width + i]);
        }
    }
}

void Interpreter::operator()(const Slice& op) const {
    const Elements x = at(op.x), y = at(op.y);
    Shape strides = broadcastStrides(x.shape());
    const int64_t start = op.start * strides[op.axis];
    strides[op.axis] *= op.step;
    for (int64_t i = 0, size = y.size(); i < size; ++i) y.set(i, x[start + stridedOffset(i, y.shape(), strides)]);
}

void Interpreter::operator()(const Transpose& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const auto [start, strides] = transposedView(op, x.shape());
    for (int64_t i = 0, size = y.size(); i < size; ++i) y.set(i, x[start + stridedOffset(i, y.shape(), strides)]);
}

}  // namespace mantissa::reference
