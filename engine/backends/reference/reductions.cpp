#include "engine/backends/reference/interpreter.h"

namespace mantissa::reference {

void Interpreter::operator()(const Penalty& op) const {
    const Elements x = at(op.x);
    const double scale = scalars(op.scalars).lossScale;
    LongSum total = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        total += math::penalty(op.regularizer, x[i]);
        if (op.dx != kNoTensor)
            at(op.dx).set(i, math::penaltyGradient(op.regularizer.l1 * scale, op.regularizer.l2 * scale, x[i]));
    }
    store(op.y, {static_cast<double>(total)});
}

void Interpreter::operator()(const Extremum& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t length = x.shape()[1], inner = x.shape()[2];
    const double sign = op.isMaximum ? 1 : -1;
    for (int64_t line = 0, lines = y.size(); line < lines; ++line) {
        const auto value = [&](int64_t k) { return x[(line / inner * length + k) * inner + line % inner]; };
        int64_t best = 0;
        for (int64_t k = 1; k < length; ++k) best = math::isNewMax(sign * value(k), sign * value(best)) ? k : best;
        y.set(line, value(best));
        if (op.indices != kNoTensor) at(op.indices).set(line, static_cast<double>(best));
    }
}

void Interpreter::operator()(const CumulativeSum& op) const {
    const Elements x = at(op.x), y = at(op.y);
    const int64_t length = x.shape()[1], inner = x.shape()[2];
    for (int64_t line = 0, lines = y.size() / length; line < lines; ++line) {
        double sum = 0;
        for (int64_t k = 0; k < length; ++k) {
            const int64_t i = (line / inner * length + (op.reversed ? length - 1 - k : k)) * inner + line % inner;
            sum = op.sumFormat == kFloat64 ? sum + x[i] : roundTo(sum + x[i], op.sumFormat);
            y.set(i, sum);
        }
    }
}

void Interpreter::operator()(const SquareSum& op) const {
    LongSum total = 0;
    for (const TensorId term : op.terms) {
        const Elements x = at(term);
        for (int64_t i = 0, size = x.size(); i < size; ++i) total += x[i] * x[i];
    }
    store(op.y, {static_cast<double>(total)});
}

void Interpreter::operator()(const Amax& op) const {
    const Elements x = at(op.x);
    double peak = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        if (math::isNewMax(std::abs(x[i]), peak)) peak = std::abs(x[i]);
    }
    store(op.y, {peak});
}

void Interpreter::operator()(const Distance& op) const {
    const Elements x = at(op.x), reference = at(op.reference);
    LongSum errorSquares = 0, referenceSquares = 0;
    for (int64_t i = 0, size = x.size(); i < size; ++i) {
        errorSquares += (x[i] - reference[i]) * (x[i] - reference[i]);
        referenceSquares += reference[i] * reference[i];
    }
    store(op.y, {static_cast<double>(errorSquares), static_cast<double>(referenceSquares)});
}

void Interpreter::operator()(const CheckFinite& op) const {
    for (const FiniteCheck& check : op.checks) {
        if (!check.holds(at(check.peak)[0], scalars(op.scalars).lossScale)) store(op.foundInf, {1});
    }
    store(op.y, {at(op.foundInf)[0]});
}

}  // namespace mantissa::reference
