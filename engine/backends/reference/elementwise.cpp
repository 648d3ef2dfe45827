#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Map& op) const {
    apply(op.function, op.x, op.y);
}

void Interpreter::operator()(const MapGrad& op) const {
    const Elements x = at(op.x), dy = at(op.dy), dx = at(op.dx);
    math::withEvaluator<double>(op.function, [&](const auto& evaluator) {
        for (int64_t i = 0, size = dx.size(); i < size; ++i) dx.set(i, evaluator.gradient(x[i], dy[i]));
    });
}

void Interpreter::operator()(const FusedPointwise& op) const {
    const PointwiseLoop loop(op, tensors_);
    std::array<double, PointwiseLoop::kMaxRegisters> registers{};
    for (int64_t i = 0, size = elementCount(loop.shape); i < size; ++i) {
        double* next = registers.data();
        for (const auto& [tensor, strides] : loop.inputs) *next++ = at(tensor)[stridedOffset(i, loop.shape, strides)];
        next = std::ranges::copy(loop.constants, next).out;
        for (const auto& [formula, result, isStored] : loop.steps) {
            const double value = formula.evaluate(registers.data());
            *next++ = tensors_[result].format == kFloat64 ? value : roundTo(value, tensors_[result].format);
            if (isStored) at(result).set(i, value);
        }
    }
}

void Interpreter::operator()(const Combine& op) const {
    const Shape whole = broadcastShape(op, tensors_);
    const bool product = op.kind == Combine::Kind::Product;
    std::vector<double> combined(elementCount(whole), product ? 1 : 0);
    for (size_t t = 0; t < op.terms.size(); ++t) {
        const Elements term = at(op.terms[t]);
        const Shape strides = broadcastStrides(term.shape());
        for (int64_t i = 0; i < std::ssize(combined); ++i) {
            const double value = term[stridedOffset(i, whole, strides)];
            combined[i] = product ? combined[i] * value : combined[i] + op.weight(t) * value;
        }
    }
    std::vector<double> sums(at(op.y).size());
    const Shape strides = broadcastStrides(at(op.y).shape());
    for (int64_t i = 0; i < std::ssize(combined); ++i) sums[stridedOffset(i, whole, strides)] += combined[i];
    store(op.y, sums);
}

void Interpreter::operator()(const Dropout& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t width = x.size() / x.shape().front();
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        const uint32_t draw =
            op.rowKey(scalars(op.scalars), i / width).bits32(op.shared.counterFor(static_cast<uint32_t>(i % width)));
        y.set(i, math::gatedMultiply(draw < op.threshold() ? 0 : op.keepScale(), x[i]));
    }
}

}  // namespace mantissa::reference
