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

void Interpreter::operator()(const ScatterAdd& op) const {
    const Elements ids = at(op.ids), updates = at(op.updates);
    const int64_t rows = at(op.table).shape()[0], width = at(op.table).shape()[1];
    std::vector<double> sums(rows * width);
    for (int64_t i = 0, size = updates.size(); i < size; ++i) {
        const int64_t row = Gather::rowOf(ids[i / width], rows);
        if (row < 0) continue;
        double& sum = sums[row * width + i % width];
        sum = op.sumFormat ? roundTo(sum + updates[i], *op.sumFormat) : sum + updates[i];
    }
    store(op.table, sums);
}

}  // namespace mantissa::reference
