// ATen's activations. Each is one kernel, and so rounds once.

#include "engine/model/aten/aten_call.h"
#include "engine/ops/pointwise_operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

AtenTensor activated(const AtenCall& call, const ElementFunction& function) {
    const AtenTensor x = call.tensor();
    return x.with(apply(function, x.stored()));
}

AtenOperation activation(Function kind) {
    return single([=](AtenCall& call) { return activated(call, {kind}); });
}

AtenOperation composedActivation(Expr (*formula)(const AtenCall&, const Expr&)) {
    return single([=](AtenCall& call) {
        return applyFormula(call, {call.operand("self")},
                            [&](const std::vector<Expr>& x) { return formula(call, x[0]); });
    });
}

Expr isAbove(const Expr& x, double limit) {
    return apply(PointwiseFunction::Less, limit, x);
}

AtenTensor rectified(AtenCall& call) {
    const AtenTensor x = call.tensor();
    return x.isReal() ? activated(call, {Function::Relu}) : x.with(apply(PointwiseFunction::Maximum, x.stored(), 0));
}

/// At either end the gradient is 0, unlike clamp's.
AtenTensor hardTanh(AtenCall& call) {
    const double low = call.real("min_val", -1), high = call.real("max_val", 1);
    return activated(call, {low == 0 ? Function::ClippedRelu : Function::Clip, 0, low, high});
}

Expr scaledElu(const AtenCall& call, const Expr& x) {
    const double alpha = call.real("alpha", 1);
    return call.real("scale", 1) *
           where(isAbove(x, 0), x, apply({Function::Elu, alpha}, x * call.real("input_scale", 1)));
}

Expr softplusWithThreshold(const AtenCall& call, const Expr& x) {
    const double beta = call.real("beta", 1);
    return where(isAbove(x * beta, call.real("threshold", 20)), x, apply({Function::Softplus}, x * beta) / beta);
}

AtenTensor parametricRelu(AtenCall& call) {
    const AtenTensor x = call.tensor(), slopes = call.tensor("weight");
    Shape channels(x.rank(), 1);
    if (x.rank() > 1) channels[1] = slopes.count();
    return applyFormula(call, {{x}, {slopes.reshaped(channels)}}, [](const std::vector<Expr>& terms) {
        return where(isAbove(terms[0], 0), terms[0], terms[0] * terms[1]);
    });
}

AtenTensor gatedLinear(AtenCall& call) {
    const AtenTensor x = call.tensor();
    const size_t axis = call.axis("dim", x.rank(), -1);
    const int64_t half = x.size(axis) / 2;
    return applyFormula(
        call, {{x.sliced(axis, 0, half)}, {x.sliced(axis, half, half)}},
        [](const std::vector<Expr>& halves) { return halves[0] * apply({Function::Sigmoid}, halves[1]); });
}

}  // namespace

AtenOperations atenActivations() {
    using enum Function;
    using Call = const AtenCall&;
    using X = const Expr&;
    return {
        {"relu", single(rectified)},
        {"relu6", single([](Call call) { return activated(call, {ClippedRelu, 0, 0, 6}); })},
        {"leaky_relu",
         single([](Call call) { return activated(call, {ClippedRelu, call.real("negative_slope", 0.01)}); })},
        {"gelu",
         single([](Call call) { return activated(call, {call.text("approximate") == "tanh" ? GeluTanh : Gelu}); })},
        {"hardtanh", single(hardTanh)},
        {"sigmoid", activation(Sigmoid)},
        {"tanh", activation(Tanh)},
        {"silu", activation(Silu)},
        {"mish", activation(Mish)},
        {"selu", activation(Selu)},
        {"hardsigmoid", activation(HardSigmoid)},
        {"hardswish", activation(HardSilu)},
        {"elu", composedActivation(scaledElu)},
        {"celu", composedActivation([](Call call, X x) {
             return call.real("alpha", 1) * apply({Elu, 1}, x / call.real("alpha", 1));
         })},
        {"softplus", composedActivation(softplusWithThreshold)},
        {"log_sigmoid", composedActivation([](Call, X x) { return -apply({Softplus}, -x); })},
        {"threshold", composedActivation([](Call call, X x) {
             return where(apply(PointwiseFunction::LessEqual, x, call.real("threshold")), call.real("value"), x);
         })},
        {"hardshrink", composedActivation([](Call call, X x) {
             return where(
                 apply(PointwiseFunction::LessEqual, apply(PointwiseFunction::Abs, x), call.real("lambd", 0.5)), 0, x);
         })},
        {"softshrink", composedActivation([](Call call, X x) {
             return x - apply({Clip, 0, -call.real("lambd", 0.5), call.real("lambd", 0.5)}, x);
         })},
        {"prelu", single(parametricRelu, true)},
        {"glu", single(gatedLinear)},
    };
}

}  // namespace mantissa
