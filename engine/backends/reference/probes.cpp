#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const ExponentHistogram& op) const {
    const Elements x = at(op.x);
    std::vector<double> counts(ExponentHistogram::kCounts);
    LongSum all = 0, flushed = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        double square = 0, lost = 0;
        op.count(x[i], square, lost, [&](int bin) { ++counts[bin]; });
        all += square;
        flushed += lost;
    }
    store(op.counts, counts);
    store(op.sumOfSquares, {static_cast<double>(all), static_cast<double>(flushed)});
}

void Interpreter::operator()(const StridedSample& op) const {
    const Elements x = at(op.x), y = at(op.y);
    for (int64_t i = 0, size = y.size(); i < size; ++i) y.set(i, x[op.sourceOf(i)]);
}

}  // namespace mantissa::reference
