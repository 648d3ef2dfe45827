#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Differs& op) const {
    const Elements x = at(op.x);
    std::vector<double> mask(at(op.y).size());
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        if (x[i] != op.value) mask[i / (size / std::ssize(mask))] = 1;
    }
    store(op.y, mask);
}

void Interpreter::operator()(const Select& op) const {
    const Elements x = at(op.x), y = at(op.y);
    for (int64_t i = 0, size = x.size(); i < size; ++i)
        y.set(i, isUnmasked(op.mask, i, size) ? x[i] : op.maskedValue(x[i]));
}

}  // namespace mantissa::reference
