// The ATen operations that make tensors from nothing or at random, and dropout.

#include "engine/model/aten/aten_call.h"
#include "engine/ops/indexing.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

TensorType factoryType(const AtenCall& call) {
    return call.dtype().value_or(call.typeOf(kFloat32));
}

/// Returns `count` numbers from `start` on. They are computed in float64, and rounded once.
Expr evenlySpaced(const AtenCall& call, double count, double start, double step) {
    if (!(count >= 1 && count <= static_cast<double>(kMaxElements))) refuse("it would have {} elements.", count);
    const Expr positions = arange(call.program, static_cast<int64_t>(count));
    const Expr values = start == 0 && step == 1 ? positions : positions.castLike({{}, kFloat64}) * step + start;
    return values.castLike(factoryType(call));
}

AtenTensor steppedRange(AtenCall& call) {
    const double start = call.real("start", 0), step = call.real("step", 1);
    return evenlySpaced(call, std::ceil((call.real("end") - start) / step), start, step);
}

AtenTensor linearSpace(AtenCall& call) {
    const double start = call.real("start"), steps = call.real("steps");
    return evenlySpaced(call, steps, start, (call.real("end") - start) / std::max(steps - 1, 1.0));
}

AtenTensor identityMatrix(AtenCall& call) {
    const int64_t rows = call.integer("n"), columns = call.integer("m", rows);
    if (std::min(rows, columns) < 1) refuse("it would be empty.");
    return apply(PointwiseFunction::Equal, arange(call.program, rows).view({rows, 1}), arange(call.program, columns))
        .castLike(factoryType(call));
}

AtenTensor fullTensor(AtenCall& call) {
    const TensorType type = factoryType(call);
    const AtenOperand value = call.operand("fill_value");
    if (value.tensor) return value.tensor->castLike(type).expanded(call.integers("size"));
    return filledWith(call.program, type, call.integers("size"), value.numberIn(type));
}

/// Random numbers are keyed by the row of the batch, so that replicas draw different ones.
Shape byBatchRow(const AtenCall& call, const Shape& shape) {
    requireWithinLimits(shape);
    const int64_t count = elementCount(shape), rows = count % call.scope.rows == 0 ? call.scope.rows : 1;
    if (count == 0) refuse("it would be empty.");
    return {rows, count / rows};
}

Expr drawn(const AtenCall& call, Draw::Kind kind, const Shape& shape) {
    const TensorId y = call.program.add({byBatchRow(call, shape)});
    call.program.emit(Draw{kind, {0, 1}, {0, 1}, false, call.key, call.program.scalars(), y});
    return Expr(call.program, y).view(shape);
}

AtenOperation randomTensor(Draw::Kind kind) {
    return single([=](AtenCall& call) { return drawn(call, kind, call.integers("size")).castLike(factoryType(call)); });
}

/// In evaluation it is its expected value, which turns stochastic depth off.
AtenTensor coinFlips(AtenCall& call) {
    const Shape shape = call.integers("size");
    const AtenOperand chance = call.operand("p");
    const TensorType type = factoryType(call);
    const Expr p =
        chance.tensor ? chance.tensor->expanded(shape).dense() : filledWith(call.program, {}, shape, chance.number);
    return (call.scope.training ? apply(PointwiseFunction::Less, drawn(call, Draw::Kind::Uniform, shape), p) : p)
        .castLike(type);
}

double activeDropoutRate(const AtenCall& call) {
    const double rate = call.real("p");
    return call.flag("train") && call.scope.training ? rate : 0;
}

AtenTensor droppedElements(AtenCall& call) {
    const AtenTensor x = call.tensor("input");
    return x.with(dropoutOf(call, x.stored(), activeDropoutRate(call), call.key));
}

AtenTensor droppedChannels(AtenCall& call) {
    AtenTensor x = call.tensor("input");
    const double rate = activeDropoutRate(call);
    if (rate == 0) return x;
    Shape channels{x.size(0), x.size(1)};
    channels.resize(x.rank(), 1);
    const Expr factors = dropoutOf(call, filledWith(call.program, x.type(), channels, 1), rate, call.key);
    return x.with(x.stored() * AtenTensor(factors).storedAs(x.layout()));
}

/// The new value of a buffer, which takes effect when the step is committed.
AtenTensor assignedBuffer(AtenCall& call) {
    Variable& buffer = call.variable("buffer");
    const AtenTensor value = call.tensor("src");
    if (!call.scope.training) return value;
    const Expr dense = value.reshaped(buffer.type.shape).dense();
    buffer.pending = call.program.add(
        buffer.type.isReal() ? TensorType{buffer.type.shape, accumulatorFor(buffer.type.format)} : buffer.type);
    call.program.emit(Map{{}, dense.id(), buffer.pending});
    return value;
}

}  // namespace

Expr dropoutOf(const AtenCall& call, const Expr& x, double rate, RandomKey key) {
    if (rate == 0) return x;
    if (!(rate > 0 && rate <= 1) || !x.isReal()) refuse("its rate is {}, but must be from 0 to 1, on floats.", rate);
    if (rate == 1) return x * 0;
    const Expr rows = x.view(byBatchRow(call, x.shape()));
    const TensorId y = call.program.addLike(rows.id());
    call.program.emit(Dropout{rate, key, call.program.scalars(), rows.id(), y});
    return Expr(call.program, y).view(x.shape());
}

AtenOperations atenFactories() {
    return {
        {"arange", single(steppedRange)},
        {"linspace", single(linearSpace)},
        {"eye", single(identityMatrix)},
        {"full", single(fullTensor)},
        {"rand", randomTensor(Draw::Kind::Uniform)},
        {"randn", randomTensor(Draw::Kind::Normal)},
        {"bernoulli", single(coinFlips)},
        {"dropout", single(droppedElements)},
        {"feature_dropout", single(droppedChannels)},
        {"assign_buffer", single(assignedBuffer)},
    };
}

}  // namespace mantissa
