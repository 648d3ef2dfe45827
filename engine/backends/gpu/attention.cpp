// Scaled dot-product attention, as batched GEMMs around a softmax. The whole score matrix is held in scratch memory.

#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

Launcher::View Launcher::splitHeads(TensorId tensor, int64_t heads) {
    const Shape given = shape(tensor);
    View from = view(tensor),
         split = scratchView({given[0], given[2], heads / given[2], given[1], given[3]}, computeStorage());
    from.shape = {given[0], given[1], given[2], 1, given[3]};
    stridedCopy({from, {0, 2, 3, 1, 4}, {}, {}, {1, 1, 0, 1, 1}}, split.shape, split);
    split.shape = {given[0] * heads, given[1], given[3]};
    return split;
}

void Launcher::mergeHeads(View heads, TensorId tensor) {
    const Shape& wanted = shape(tensor);
    heads.shape = {wanted[0], wanted[2], wanted[1], wanted[3]};
    stridedCopy({heads, {0, 2, 1, 3}}, wanted, view(tensor));
}

Launcher::View Launcher::batchedMatMul(const View& a, const View& b, bool transposeA, bool transposeB) {
    View y = scratchView({a.shape[0], a.shape[transposeA ? 2 : 1], b.shape[transposeB ? 1 : 2]}, computeStorage());
    const auto typeOf = [](const View& matrix) {
        return TensorType{matrix.shape, matrix.format, TensorKind::Real, matrix.storage};
    };
    runNested({typeOf(a), typeOf(b), typeOf(y)}, {a.address, b.address, y.address},
              std::array{Operation(MatMul{0, 1, 2, kNoTensor, transposeA, transposeB})});
    return y;
}

Launcher::View Launcher::attentionWeights(const Attention& attention, const View& queries, const View& keys,
                                          TensorId weights, const View* gradient, TensorId dbias) {
    View scores = batchedMatMul(queries, keys, false, true);
    const int64_t queryCount = scores.shape[0] * scores.shape[1];
    dispatchComputeType([&]<class T>(T) {
        using Stats = AttentionStatsKernel<T>;
        T* const values = reinterpret_cast<T*>(scores.address);
        T* const dvalues = gradient == nullptr ? nullptr : reinterpret_cast<T*>(gradient->address);
        Stats body{Stats::Max,
                   math::AttentionParams(attention, tensors_).at(attention, addresses_),
                   values,
                   scratchArray<QueryStats<T>>(queryCount),
                   dvalues,
                   in(attention.bias),
                   Out(nullptr, computeStorage(), attention.scoreFormat.value_or(formatOf(computeStorage())))};
        for (const auto stage : {Stats::Max, Stats::SumExp, Stats::Delta}) {
            body.stage = stage;
            if (stage != Stats::Delta || gradient != nullptr)
                reduce(ReduceConfig::of(queryCount, scores.shape[2], false, 2), body);
        }
        forEach(scores.size(), AttentionSoftmaxKernel<T>{body, values, dvalues, out(weights), out(dbias)});
    });
    return scores;
}

void Launcher::operator()(const Sdpa& op) {
    const int64_t heads = shape(op.params.queries)[2];
    const View queries = splitHeads(op.params.queries, heads), keys = splitHeads(op.params.keys, heads),
               values = splitHeads(op.params.values, heads);
    mergeHeads(
        batchedMatMul(attentionWeights(op.params, queries, keys, op.weights, nullptr, kNoTensor), values, false, false),
        op.y);
}

void Launcher::operator()(const SdpaGrad& op) {
    const int64_t heads = shape(op.params.queries)[2];
    const View queries = splitHeads(op.params.queries, heads), keys = splitHeads(op.params.keys, heads),
               values = splitHeads(op.params.values, heads), dy = splitHeads(op.dy, heads);
    const View dscores = batchedMatMul(dy, values, false, true),
               weights = attentionWeights(op.params, queries, keys, kNoTensor, &dscores, op.dbias);
    if (op.dvalues != kNoTensor) mergeHeads(batchedMatMul(weights, dy, true, false), op.dvalues);
    if (op.dqueries != kNoTensor) mergeHeads(batchedMatMul(dscores, keys, false, false), op.dqueries);
    if (op.dkeys != kNoTensor) mergeHeads(batchedMatMul(dscores, queries, true, false), op.dkeys);
}

}  // namespace mantissa::gpu
