// Scaled dot-product attention: one fused kernel where it applies, and otherwise batched GEMMs around a softmax, with
// the whole score matrix in scratch memory.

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

template <class T>
AttentionFormulas<T> Launcher::attentionFormulas(const Attention& attention) const {
    return {math::AttentionParams(attention, tensors_).at(attention, addresses_), in(attention.bias),
            Rounder(attention.scoreFormat.value_or(formatOf(computeStorage())))};
}

Launcher::View Launcher::attentionWeights(const Attention& attention, const View& queries, const View& keys,
                                          TensorId weights, const View* gradient, TensorId dbias) {
    View scores = batchedMatMul(queries, keys, false, true);
    dispatchComputeType([&]<class T>(T) {
        forEachRow(scores.shape,
                   AttentionSoftmaxKernel<T>{attentionFormulas<T>(attention), scores.out(),
                                             gradient == nullptr ? Out{} : gradient->out(), out(weights), out(dbias)});
    });
    return scores;
}

bool Launcher::canFuse(const Attention& attention, TensorId dy) const {
    const Storage storage = tensors_[attention.queries].storage;
    const auto suits = [&](TensorId id) {
        return id == kNoTensor || (tensors_[id].storage == storage && shape(id).back() % kPackSize == 0);
    };
    return capabilities_.has(FastPath::FusedAttention) && !inDouble_ && is16Bit(storage) &&
           (attention.scoreFormat ? attention.scoreFormat == formatOf(storage) : storage == Storage::Bfloat16) &&
           std::ranges::all_of(std::array{attention.queries, attention.keys, attention.values, dy}, suits);
}

template <AttentionPass Pass>
void Launcher::launchFused(const Attention& attention, TensorId dy, QueryStats<float>* stats, TensorId result,
                           TensorId dvalues) {
    launch(FusedAttention<Pass>{attentionFormulas<float>(attention), tensors_[attention.queries].storage,
                                attention.scoreFormat.has_value(), at<uint16_t>(attention.queries),
                                at<uint16_t>(attention.keys), at<uint16_t>(attention.values), at<uint16_t>(dy), stats,
                                out(result), out(dvalues)});
}

void Launcher::operator()(const Sdpa& op) {
    if (op.weights == kNoTensor && canFuse(op.params))
        return launchFused<AttentionPass::Forward>(op.params, kNoTensor, nullptr, op.y);
    const int64_t heads = shape(op.params.queries)[2];
    const View queries = splitHeads(op.params.queries, heads), keys = splitHeads(op.params.keys, heads),
               values = splitHeads(op.params.values, heads);
    mergeHeads(
        batchedMatMul(attentionWeights(op.params, queries, keys, op.weights, nullptr, kNoTensor), values, false, false),
        op.y);
}

void Launcher::operator()(const SdpaGrad& op) {
    if (op.dbias == kNoTensor && canFuse(op.params, op.dy)) {
        auto* const stats = scratchArray<QueryStats<float>>(size(op.dy) / shape(op.dy).back());
        launchFused<AttentionPass::QueryGradient>(op.params, op.dy, stats, op.dqueries);
        return launchFused<AttentionPass::KeyValueGradient>(op.params, op.dy, stats, op.dkeys, op.dvalues);
    }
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
