#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Gather& op) const {
    const Elements ids = at(op.ids), table = at(op.table), y = at(op.y);
    const int64_t width = table.shape()[1];
    for (int64_t i = 0, size = y.size(); i < size; ++i) {
        const int64_t row = Gather::rowOf(ids[i / width], table.shape()[0]);
        y.set(i, row < 0 ? std::numeric_limits<double>::quiet_NaN() : table[row * width + i % width]);
    }
}

void Interpreter::operator()(const GatherGrad& op) const {
    const Elements ids = at(op.ids), dy = at(op.dy);
    const int64_t rows = at(op.dtable).shape()[0], width = at(op.dtable).shape()[1];
    std::vector<double> sums(rows * width);
    for (int64_t i = 0, size = dy.size(); i < size; ++i) {
        if (const int64_t row = Gather::rowOf(ids[i / width], rows); row >= 0) sums[row * width + i % width] += dy[i];
    }
    store(op.dtable, sums);
}

}  // namespace mantissa::reference
