#include "engine/ops/rnn_schedule.h"

#include "engine/ops/backend.h"

namespace mantissa {

template <class Op>
RnnPlan<Op>::RnnPlan(const Op& op, const std::vector<TensorType>& all)
    : schedule{op, all[op.params.mask].shape[0], all[op.params.mask].shape[1], all[op.params.kernel].shape[0]} {
    for (TensorId* id : tensorIdsOf(schedule.op)) {
        if (*id == kNoTensor) continue;
        tensors.push_back(all[programIds.emplace_back(*id)]);
        *id = tensors.size() - 1;
    }
    const Format wide = needsDouble(op, all) ? kFloat64 : kFloat32;
    std::tie(schedule.operand, schedule.sums) = addProduct(schedule.op.params.kernel, wide);
    if (op.params.cell.hasCandidateKernel())
        std::tie(schedule.candidateOperand, schedule.candidateSums) =
            addProduct(schedule.op.params.candidateKernel, wide);
    // The quantized operands are added last, since no phase reads them.
    for (Product& each : op.params.operands ? std::span(products) : std::span<Product>{}) {
        const Quantization quantization = op.params.operands.value_or(Quantization{});
        const TensorId given = each.product.a;
        const bool scaled = quantization.isScaled();
        each.product.a = add(tensors[given].shape, scaled ? kFloat32 : quantization.element, Storage::Float32);
        each.quantizeOps = {scaled ? Operation(Quantize{.quantization = quantization,
                                                        .x = given,
                                                        .y = each.product.a,
                                                        .scalars = schedule.op.params.scalars,
                                                        .key = schedule.op.params.key})
                                   : Map{{}, given, each.product.a}};
    }
}

template <class Op>
TensorId RnnPlan<Op>::add(Shape shape, Format format, Storage storage) {
    tensors.push_back({std::move(shape), format, TensorKind::Real, storage});
    return tensors.size() - 1;
}

template <class Op>
std::pair<TensorId, TensorId> RnnPlan<Op>::addProduct(TensorId kernel, Format wide) {
    constexpr bool kBackward = std::is_same_v<Op, RnnGrad>;
    const TensorType type = tensors[kernel];
    const Format stateFormat = schedule.op.params.stateFormat;
    // Quantize needs the third axis, and MatMul ignores it.
    const TensorId operand = add({schedule.rows, type.shape[kBackward ? 1 : 0], 1}, stateFormat,
                                 stateFormat == type.format ? type.storage : emulatedStorage(stateFormat));
    const TensorId sums = add({schedule.rows, type.shape[kBackward ? 0 : 1]}, wide, emulatedStorage(wide));
    products.push_back({{}, {operand, kernel, sums, kNoTensor, false, kBackward}});
    return {operand, sums};
}

template struct RnnPlan<Rnn>;
template struct RnnPlan<RnnGrad>;

}  // namespace mantissa
