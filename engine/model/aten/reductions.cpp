// The ATen operations that reduce, accumulate or normalise over axes. Each sums in at least float32, and rounds once.

#include "engine/model/aten/aten_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/indexing.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Returns the operand in the argument "dtype", if that is given. It then overrides autocast.
AtenTensor inRequestedDtype(const AtenCall& call) {
    const std::optional<TensorType> type = call.dtype();
    return type ? call.uncastTensor("self").castLike(*type) : call.tensor();
}

/// Reduces stored axes of x, which stay with size 1.
using ReduceAxes = std::function<Expr(const Expr& x, const AxisList& axes)>;

AtenTensor reducedOver(const AtenCall& call, const AtenTensor& given, const ReduceAxes& reduce) {
    const AtenTensor x = given.withRank(std::max<size_t>(given.rank(), 1));
    AxisList axes = call.axes("dim", x.rank());
    if (axes.empty()) axes = axesUpTo(x.rank());
    const Expr result = reduce(x.stored(), x.storedAxes(axes));
    const AtenTensor kept = x.with(result.isReal() && x.isReal() ? result.castLike(x.type()) : result);
    return call.flag("keepdim") && given.rank() > 0 ? kept : kept.reshaped(withoutAxes(kept.shape(), axes));
}

AtenOperation reducing(const ReduceAxes& reduce) {
    return single([=](AtenCall& call) { return reducedOver(call, inRequestedDtype(call), reduce); });
}

/// A variance or a standard deviation, and then the mean.
AtenOperation spread(bool takesRoot, bool withMean) {
    return {[=](AtenCall& call) {
        const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
        const AtenTensor x = call.tensor();
        AtenTensors results{reducedOver(call, x, [&](const Expr& values, const AxisList& axes) {
            const Expr wide = values.widened(), deviations = wide - mean(wide, axes),
                       squares = sum(deviations * deviations, axes);
            const double count = static_cast<double>(x.count()) / static_cast<double>(elementCount(squares.shape()));
            const Expr variance = squares / std::max(count - correction, 0.0);
            return takesRoot ? apply(PointwiseFunction::Sqrt, variance) : variance;
        })};
        if (withMean) results.push_back(reducedOver(call, x, mean));
        return results;
    }};
}

/// The gradient of a norm of 0 is 0.
Expr normOf(const Expr& values, const AxisList& axes, double order) {
    using enum PointwiseFunction;
    const Expr x = values.widened();
    if (order == 0) return sum(apply(NotEqual, x, 0).widened(), axes);
    if (std::isinf(order)) return (order > 0 ? amax : amin)(apply(Abs, x), axes);
    if (order == 1) return sum(apply(Abs, x), axes);
    const Expr total = sum(order == 2 ? x * x : apply(Power, apply(Abs, x), order), axes),
               safe = where(total, total, 1);
    return where(total, order == 2 ? apply(Sqrt, safe) : apply(Power, safe, 1 / order), 0);
}

AtenOperation norm(const char* orderName) {
    return single([=](AtenCall& call) {
        return reducedOver(call, inRequestedDtype(call), [&](const Expr& x, const AxisList& axes) {
            return normOf(x, axes, call.real(orderName, 2));
        });
    });
}

Expr logOfSummedExponentials(const Expr& values, const AxisList& axes) {
    using enum PointwiseFunction;
    const Expr x = values.widened(), largest = apply(StopGradient, amax(x, axes));
    const Expr shift = where(apply(Equal, largest - largest, 0), largest, 0);
    return apply(Log, sum(apply({Function::Exponential}, (x - shift).labelled({.isMeasured = false})), axes)) + shift;
}

AtenTensor extremePosition(const AtenCall& call, bool isMaximum) {
    const AtenTensor given = call.tensor(), x = call.has("dim") ? given : given.reshaped({given.count()});
    const AtenTensor found = reducedOver(call, x, [&](const Expr& values, const AxisList& axes) {
        return (isMaximum ? argmax : argmin)(values, axes.front());
    });
    return !call.has("dim") && call.flag("keepdim") ? found.withRank(given.rank()) : found;
}

/// With a dim, it also gives the position, and only the element there has a gradient.
AtenOperation extreme(bool isMaximum) {
    return {[=](AtenCall& call) -> AtenTensors {
        if (!call.has("dim")) return {reducedOver(call, call.tensor(), isMaximum ? amax : amin)};
        return {reducedOver(call, call.tensor(),
                            [&](const Expr& x, const AxisList& axes) {
                                return takeAlongAxis(x, (isMaximum ? argmax : argmin)(x, axes.front()), axes.front());
                            }),
                extremePosition(call, isMaximum)};
    }};
}

AtenTensor runningSum(AtenCall& call) {
    const AtenTensor x = inRequestedDtype(call);
    return x.with(cumsum(x.stored(), x.order()[call.axis("dim", x.rank())]));
}

AtenOperation normalizedExponentials(bool isLog) {
    return single([=](AtenCall& call) {
        const AtenTensor x = inRequestedDtype(call);
        return softmaxAlong(x, call.axis("dim", x.rank()), isLog);
    });
}

AtenTensor cosineSimilarity(AtenCall& call) {
    const Expr first = call.tensor("x1").dense(), second = call.tensor("x2").dense();
    const Shape shape = broadcastShapes(first.shape(), second.shape());
    const AxisList axes{call.axis("dim", shape.size(), 1)};
    const auto unit = [&](const Expr& given) {
        const Expr x = broadcastTo(given, shape);
        return x / apply({Function::Clip, 0, call.real("eps", 1e-8)}, normOf(x, axes, 2).castLike(x.resultType({})));
    };
    return sum(unit(first) * unit(second), axes).view(withoutAxes(shape, axes));
}

/// torch.nn.utils.weight_norm: g times v, over the norm of each of v's slices along an axis.
AtenTensor normalizedWeight(AtenCall& call) {
    const Expr direction = call.tensor("v").dense();
    AxisList axes = allAxes(direction);
    if (call.integer("dim", 0) != -1) std::erase(axes, call.axis("dim", axes.size(), 0));
    return (direction * (call.tensor("g").dense() / normOf(direction, axes, 2))).castLike(direction.resultType({}));
}

}  // namespace

AtenTensor softmaxAlong(const AtenTensor& x, size_t axis, bool isLog) {
    if (!x.isReal()) refuse("it needs floats.");
    AxisList layout = x.layout();
    std::ranges::stable_partition(layout, [&](size_t each) { return each != axis; });
    const Expr rows = x.storedAs(layout);
    Program& program = rows.program();
    const TensorId y = program.addLike(rows.id());
    program.emit(Softmax{rows.id(), y, isLog});
    return AtenTensor::inLayout({program, y}, layout);
}

AtenOperations atenReductions() {
    using X = const Expr&;
    using Over = const AxisList&;
    return {
        {"sum", reducing(sum)},
        {"mean", reducing(mean)},
        {"amax", reducing(amax)},
        {"amin", reducing(amin)},
        {"any", reducing([](X x, Over axes) { return amax(apply(PointwiseFunction::NotEqual, x, 0), axes); })},
        {"all", reducing([](X x, Over axes) { return amin(apply(PointwiseFunction::NotEqual, x, 0), axes); })},
        {"logsumexp", reducing(logOfSummedExponentials)},
        {"var", spread(false, false)},
        {"std", spread(true, false)},
        {"var_mean", spread(false, true)},
        {"std_mean", spread(true, true)},
        {"norm", norm("p")},
        {"linalg_vector_norm", norm("ord")},
        {"max", extreme(true)},
        {"min", extreme(false)},
        {"argmax", single([](const AtenCall& call) { return extremePosition(call, true); })},
        {"argmin", single([](const AtenCall& call) { return extremePosition(call, false); })},
        {"cumsum", single(runningSum)},
        {"softmax", normalizedExponentials(false)},
        {"log_softmax", normalizedExponentials(true)},
        {"cosine_similarity", single(cosineSimilarity)},
        {"_weight_norm", single(normalizedWeight)},
    };
}

}  // namespace mantissa
