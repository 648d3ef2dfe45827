// The primitives that reduce, accumulate or normalise over axes.

#include "engine/model/layer_call.h"
#include "engine/model/primitives/primitive.h"
#include "engine/ops/array_functions.h"

namespace mantissa {
namespace {

using Axes = std::vector<size_t>;
/// Returns the first operand reduced over the axes, which stay with size 1.
using Reduction = Expr (*)(const PrimitiveCall&, const Axes&);

Axes reducedAxes(const PrimitiveCall& call) {
    return sortedAxes(call.settings, "axis", call.x[0].shape().size());
}

Primitive reduction(const char* className, const char* summary, bool convertsIntegers, Reduction reduce,
                    const Fields& more = {}) {
    const auto compute = [=](const PrimitiveCall& call) {
        const Axes axes = reducedAxes(call);
        const Expr kept = reduce(call, axes), y = kept.isReal() ? call.rounded(kept) : kept;
        return Exprs{call.settings.flag("keepdims") ? y : y.view(withoutAxes(y.shape(), axes))};
    };
    return {.className = className,
            .summary = summary,
            .compute = compute,
            .fields = reductionFields() + more,
            .suggestedSettings = {{"axis", 1}},
            .convertsIntegers = convertsIntegers};
}

Expr varianceOf(const Expr& x, const Axes& axes) {
    const Expr deviations = x - mean(x, axes);
    return mean(deviations * deviations, axes);
}

Expr logSumExp(const PrimitiveCall& call, const Axes& axes) {
    const Expr x = call.stepwise(), largest = apply(PointwiseFunction::StopGradient, amax(x, axes));
    const Expr shift = where(apply(PointwiseFunction::Equal, largest - largest, 0), largest, 0);  // If it is finite.
    return apply(PointwiseFunction::Log, sum(apply({Function::Exponential}, x - shift), axes)) + shift;
}

Expr vectorNorm(const Expr& x, const Axes& axes, double order) {
    using enum PointwiseFunction;
    if (order == 2) return apply(Sqrt, sum(x * x, axes));
    if (order == 0) return sum(apply(NotEqual, x, 0).castLike(x.resultType({})), axes);
    const Expr sizes = apply(Abs, x);
    if (std::abs(order) >= std::numeric_limits<double>::max()) return order > 0 ? amax(sizes, axes) : amin(sizes, axes);
    return order == 1 ? sum(sizes, axes) : apply(Power, sum(apply(Power, sizes, order), axes), 1 / order);
}

Expr normOverAxes(const PrimitiveCall& call, const Axes& axes) {
    if (!call.settings.has("ord")) return vectorNorm(call.stepwise(), axes, 2);
    if (axes.size() != 1) refuse("ord needs one axis. Of the norms of a matrix, only Frobenius's is supported.");
    return vectorNorm(call.stepwise(), axes, call.settings.real("ord"));
}

Exprs normalized(const PrimitiveCall& call) {
    using enum PointwiseFunction;
    const Expr x = call.stepwise();
    const Axes axes = reducedAxes(call);
    const double epsilon = call.settings.real("epsilon"), order = call.settings.real("order");
    if (order == 2) return {call.rounded(x * apply(Rsqrt, apply(Maximum, sum(x * x, axes), epsilon * epsilon)))};
    if (axes.size() != 1) refuse("an order other than 2 needs one axis.");
    return {call.rounded(x / apply(Maximum, vectorNorm(x, axes, order), epsilon))};
}

Exprs logSoftmax(const PrimitiveCall& call) {
    const Expr x = call.stepwise();
    const Axes axes = reducedAxes(call);
    const Expr shifted = x - apply(PointwiseFunction::StopGradient, amax(x, axes));
    return {call.rounded(shifted - apply(PointwiseFunction::Log, sum(apply({Function::Exponential}, shifted), axes)))};
}

Primitive positionOfExtremum(const char* className, const char* summary, Expr (*find)(const Expr&, size_t)) {
    const auto compute = [=](const PrimitiveCall& call) {
        const auto [x, axis] = call.alongAxisOrFlat();
        const Expr y = find(x, axis);
        if (!call.settings.flag("keepdims")) return Exprs{y.view(withoutAxes(y.shape(), {axis}))};
        return Exprs{call.settings.has("axis") ? y : y.view(Shape(call.x[0].shape().size(), 1))};
    };
    return {.className = className,
            .summary = summary,
            .compute = compute,
            .fields = {{"axis", FieldKind::Integer, nullptr, "The axis that is searched. None flattens the input."},
                       reductionFields().back()},
            .suggestedSettings = {{"axis", -1}}};
}

Exprs runningTotals(const PrimitiveCall& call) {
    const auto [x, axis] = call.alongAxisOrFlat();
    return {cumsum(call.asDtype(x), axis)};
}

}  // namespace

const std::vector<Primitive>& reductionPrimitives() {
    using enum FieldKind;
    using Call = const PrimitiveCall&;
    static const std::vector<Primitive> all{
        reduction("Max", "The largest value over some axes.", false,
                  [](Call call, const Axes& axes) { return amax(call.x[0], axes); }),
        reduction("Min", "The smallest value over some axes.", false,
                  [](Call call, const Axes& axes) { return amin(call.x[0], axes); }),
        reduction(
            "All", "1 where no value over some axes is 0.", false,
            [](Call call, const Axes& axes) { return amin(apply(PointwiseFunction::NotEqual, call.x[0], 0), axes); }),
        reduction("Var", "The variance over some axes, computed in at least float32.", true,
                  [](Call call, const Axes& axes) { return varianceOf(call.x[0].widened(), axes); }),
        reduction("Std", "The standard deviation over some axes.", true,
                  [](Call call, const Axes& axes) {
                      return apply(PointwiseFunction::Sqrt, varianceOf(call.stepwise(), axes));
                  }),
        reduction("Logsumexp", "The logarithm of the sum of exponentials over some axes.", true, logSumExp),
        reduction("Norm", "The length of each vector.", true, normOverAxes,
                  {{"ord", Real, nullptr, "The power that is summed. None means 2, over any axes."}}),
        positionOfExtremum("Argmax", "The position of the first largest value.", argmax),
        positionOfExtremum("Argmin", "The position of the first smallest value.", argmin),
        {.className = "Cumsum",
         .summary = "Running totals along an axis.",
         .compute = runningTotals,
         .fields = {{"axis", Integer, nullptr, "The axis that is summed along. None flattens the input."},
                    dtypeField(nullptr)},
         .suggestedSettings = {{"axis", 1}}},
        {.className = "Normalize",
         .summary = "Divides each vector by its length.",
         .compute = normalized,
         .fields = {{"axis", Sizes, -1, "The axis or axes of a vector."},
                    {"order", Integer, 2, "The power that is summed for the length.", 1},
                    {"epsilon", Real, 1e-7, "The least length that it divides by.", 0}},
         .convertsIntegers = true},
        {.className = "LogSoftmax",
         .summary = "The logarithm of a softmax.",
         .compute = logSoftmax,
         .fields = {{"axis", Sizes, -1, "The axis or axes of the choices."}},
         .convertsIntegers = true},
    };
    return all;
}

}  // namespace mantissa
