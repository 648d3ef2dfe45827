#include "engine/ops/operations.h"

#include <algorithm>
#include <span>

#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

struct Operands {
    std::string_view name;
    std::vector<TensorId*> reads, writes;
};

std::vector<TensorId*> pointersTo(std::span<TensorId> ids) {
    std::vector<TensorId*> pointers(ids.size());
    std::ranges::transform(ids, pointers.begin(), [](TensorId& id) { return &id; });
    return pointers;
}

Operands operandsOf(Conv& op) {
    if (op.pass == Conv::Pass::Forward) return {"Conv", {&op.image, &op.kernel, &op.bias}, {&op.features}};
    if (op.pass == Conv::Pass::ImageGradient) return {"ConvImageGrad", {&op.features, &op.kernel}, {&op.image}};
    return {"ConvKernelGrad", {&op.features, &op.image}, {&op.kernel}};
}

Operands operandsOf(Update& op) {
    auto& [first, second, third] = op.slots;
    return {"Update",
            {&op.scalars, &op.gradient, &op.sumOfSquares, &op.variable, &first, &second, &third, &op.compensation},
            {&op.variable, &first, &second, &third, &op.compensation, &op.tally}};
}

Operands operandsOf(CheckFinite& op) {
    Operands operands{"CheckFinite", {&op.scalars, &op.foundInf}, {&op.y, &op.foundInf}};
    for (FiniteCheck& check : op.checks) operands.reads.push_back(&check.peak);
    return operands;
}

Operands operandsOf(FusedPointwise& op) {
    return {"FusedPointwise", pointersTo(op.inputs), pointersTo(op.outputs)};
}

Operands attentionOperands(std::string_view name, Attention& attention, TensorId* dy, std::vector<TensorId*> writes) {
    return {name,
            {&attention.queries, &attention.keys, &attention.values, &attention.queryMask, &attention.keyMask,
             &attention.pairMask, &attention.scalars, &attention.bias, dy},
            std::move(writes)};
}

/// `firstWritten` is the member of `op` at which its outputs begin, in the order of tensorIdsOf().
template <class Op>
Operands rnnOperands(std::string_view name, Op& op, const TensorId& firstWritten) {
    const std::vector<TensorId*> ids = tensorIdsOf(op);
    const auto written = std::ranges::find(ids, &firstWritten);
    return {name, {ids.begin(), written}, {written, ids.end()}};
}

Operands allOperands(Operation& operation) {
    return std::visit(
        Overloaded{
            [](Map& op) { return Operands{"Map", {&op.x}, {&op.y}}; },
            [](MapGrad& op) { return Operands{"MapGrad", {&op.x, &op.dy}, {&op.dx}}; },
            [](Pointwise& op) { return Operands{"Pointwise", pointersTo(op.operands), {&op.y}}; },
            [](FusedPointwise& op) { return operandsOf(op); },
            [](Extremum& op) { return Operands{"Extremum", {&op.x}, {&op.y, &op.indices}}; },
            [](CumulativeSum& op) { return Operands{"CumulativeSum", {&op.x}, {&op.y}}; },
            [](Round& op) { return Operands{"Round", {&op.scalars, &op.x}, {&op.y}}; },
            [](Quantize& op) {
                return Operands{"Quantize", {&op.x, &op.tensorAmax, &op.scalars}, {&op.y, &op.tensorScale}};
            },
            [](Combine& op) { return Operands{"Combine", pointersTo(op.terms), {&op.y}}; },
            [](MatMul& op) { return Operands{"MatMul", {&op.a, &op.b, &op.bias}, {&op.y}}; },
            [](Conv& op) { return operandsOf(op); },
            [](Pool& op) { return Operands{"Pool", {&op.x}, {&op.y, &op.argmax}}; },
            [](PoolGrad& op) { return Operands{"PoolGrad", {&op.dy, &op.argmax}, {&op.dx}}; },
            [](Moments& op) { return Operands{"Moments", {&op.x, &op.mask}, {&op.mean, &op.variance}}; },
            [](BatchNorm& op) {
                return Operands{"BatchNorm", {&op.x, &op.mean, &op.variance, &op.gamma, &op.beta}, {&op.y}};
            },
            [](BatchNormGrad& op) {
                return Operands{"BatchNormGrad",
                                {&op.x, &op.mean, &op.variance, &op.gamma, &op.dy, &op.mask},
                                {&op.dx, &op.dgamma, &op.dbeta}};
            },
            [](Softmax& op) { return Operands{"Softmax", {&op.x}, {&op.y}}; },
            [](SoftmaxGrad& op) { return Operands{"SoftmaxGrad", {&op.y, &op.dy}, {&op.dx}}; },
            [](Dropout& op) { return Operands{"Dropout", {&op.scalars, &op.x}, {&op.y}}; },
            [](Concat& op) { return Operands{"Concat", pointersTo(op.parts), {&op.y}}; },
            [](Slice& op) { return Operands{"Slice", {&op.x}, {&op.y}}; },
            [](Transpose& op) { return Operands{"Transpose", {&op.x}, {&op.y}}; },
            [](Loss& op) { return Operands{"Loss", {&op.scalars, &op.x, &op.target, &op.mask}, {&op.score, &op.dx}}; },
            [](Penalty& op) { return Operands{"Penalty", {&op.scalars, &op.x}, {&op.y, &op.dx}}; },
            [](SquareSum& op) { return Operands{"SquareSum", pointersTo(op.terms), {&op.y}}; },
            [](Amax& op) { return Operands{"Amax", {&op.x}, {&op.y}}; },
            [](ExponentHistogram& op) {
                return Operands{"ExponentHistogram", {&op.x}, {&op.counts, &op.sumOfSquares}};
            },
            [](StridedSample& op) { return Operands{"StridedSample", {&op.x}, {&op.y}}; },
            [](Distance& op) { return Operands{"Distance", {&op.x, &op.reference}, {&op.y}}; },
            [](Accumulate& op) {
                return Operands{"Accumulate", {&op.scalars, &op.gradient, &op.accumulator}, {&op.y}};
            },
            [](Update& op) { return operandsOf(op); },
            [](CheckFinite& op) { return operandsOf(op); },
            [](Differs& op) { return Operands{"Differs", {&op.x}, {&op.y}}; },
            [](Select& op) { return Operands{"Select", {&op.x, &op.mask}, {&op.y}}; },
            [](Gather& op) { return Operands{"Gather", {&op.ids, &op.table}, {&op.y}}; },
            [](ScatterAdd& op) { return Operands{"ScatterAdd", {&op.ids, &op.updates}, {&op.table}}; },
            [](LayerNorm& op) { return Operands{"LayerNorm", {&op.x, &op.gamma, &op.beta}, {&op.y}}; },
            [](LayerNormGrad& op) {
                return Operands{"LayerNormGrad", {&op.x, &op.gamma, &op.dy}, {&op.dx, &op.dgamma, &op.dbeta}};
            },
            [](Sdpa& op) { return attentionOperands("Sdpa", op.params, nullptr, {&op.y, &op.weights}); },
            [](SdpaGrad& op) {
                return attentionOperands("SdpaGrad", op.params, &op.dy,
                                         {&op.dqueries, &op.dkeys, &op.dvalues, &op.dbias});
            },
            [](Constant& op) { return Operands{"Constant", {}, {&op.y}}; },
            [](Draw& op) { return Operands{"Draw", {&op.scalars}, {&op.y}}; },
            [](Pad& op) { return Operands{"Pad", {&op.x}, {&op.y}}; },
            [](Resample& op) { return Operands{op.backward ? "ResampleGrad" : "Resample", {&op.x}, {&op.y}}; },
            [](Warp& op) { return Operands{op.backward ? "WarpGrad" : "Warp", {&op.x, &op.amounts}, {&op.y}}; },
            [](Rnn& op) { return rnnOperands("Rnn", op, op.sequence); },
            [](RnnGrad& op) { return rnnOperands("RnnGrad", op, op.dprojected); },
        },
        operation);
}

Operands presentOperands(Operation& operation) {
    Operands operands = allOperands(operation);
    const auto isAbsent = [](const TensorId* id) { return id == nullptr || *id == kNoTensor; };
    std::erase_if(operands.reads, isAbsent);
    std::erase_if(operands.writes, isAbsent);
    return operands;
}

std::vector<TensorId> valuesOf(const std::vector<TensorId*>& pointers) {
    std::vector<TensorId> ids(pointers.size());
    std::ranges::transform(pointers, ids.begin(), [](const TensorId* id) { return *id; });
    return ids;
}

}  // namespace

std::string_view nameOf(const Operation& operation) {
    Operation copy = operation;
    return presentOperands(copy).name;
}

std::vector<TensorId> readsOf(const Operation& operation) {
    Operation copy = operation;
    return valuesOf(presentOperands(copy).reads);
}

std::vector<TensorId> writesOf(const Operation& operation) {
    Operation copy = operation;
    return valuesOf(presentOperands(copy).writes);
}

void redirectRead(Operation& operation, TensorId from, TensorId to) {
    for (TensorId* id : presentOperands(operation).reads) {
        if (*id == from) *id = to;
    }
}

void redirectWrite(Operation& operation, TensorId from, TensorId to) {
    for (TensorId* id : presentOperands(operation).writes) {
        if (*id == from) *id = to;
    }
}

std::vector<TensorId*> tensorIdsOf(Rnn& op) {
    return {&op.params.mask,
            &op.params.kernel,
            &op.params.candidateKernel,
            &op.params.dropoutMask,
            &op.params.scalars,
            &op.projected,
            &op.bias,
            &op.firstH,
            &op.firstC,
            &op.sequence,
            &op.lastH,
            &op.lastC,
            &op.kernelInputs,
            &op.candidateKernelInputs,
            &op.savedDerivatives};
}

std::vector<TensorId*> tensorIdsOf(RnnGrad& op) {
    return {&op.params.mask,
            &op.params.kernel,
            &op.params.candidateKernel,
            &op.params.dropoutMask,
            &op.params.scalars,
            &op.savedDerivatives,
            &op.dsequence,
            &op.dlastH,
            &op.dlastC,
            &op.dprojected,
            &op.dproduct,
            &op.dfirstH,
            &op.dfirstC};
}

StridedView transposedView(const Transpose& op, const Shape& x) {
    const Shape own = broadcastStrides(x);
    StridedView source{op.reversed ? own[*op.reversed] * (x[*op.reversed] - 1) : 0, {}};
    for (const size_t axis : op.order) source.strides.push_back(axis == op.reversed ? -own[axis] : own[axis]);
    return source;
}

Shape broadcastShape(const Combine& combine, const std::vector<TensorType>& tensors) {
    Shape shape = tensors[combine.y].shape;
    for (const TensorId term : combine.terms) {
        for (size_t axis = 0; axis < shape.size(); ++axis)
            shape[axis] = std::max(shape[axis], tensors[term].shape[axis]);
    }
    return shape;
}

bool needsDouble(const Operation& operation, const std::vector<TensorType>& tensors) {
    const auto isDouble = [&](TensorId id) { return tensors[id].isReal() && tensors[id].format == kFloat64; };
    return std::ranges::any_of(readsOf(operation), isDouble) || std::ranges::any_of(writesOf(operation), isDouble);
}

}  // namespace mantissa
