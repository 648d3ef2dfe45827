#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

EmbeddingIds Launcher::embeddingIds(TensorId ids, TensorId table) const {
    return {in(ids), size(ids), static_cast<Index>(shape(table)[0]), static_cast<Index>(shape(table)[1])};
}

void Launcher::operator()(const Gather& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y), shape(op.table)[1],
                    GatherKernel<T>{embeddingIds(op.ids, op.table), in(op.table), out(op.y)});
    });
}

void Launcher::operator()(const ScatterAdd& op) {
    const EmbeddingIds lookup = embeddingIds(op.ids, op.table);
    const IdKey* sorted = nullptr;
    for (int64_t runLength = 1; runLength == 1 || runLength < lookup.count; runLength *= MergeIdsKernel::kWays) {
        const MergeIdsKernel merge{lookup, static_cast<Index>(runLength), sorted, scratchArray<IdKey>(lookup.count)};
        reduce(ReduceConfig::of(lookup.count, MergeIdsKernel::kWays, false, 2), merge);
        sorted = merge.to;
    }
    const Format sumFormat = op.sumFormat.value_or(kFloat64);
    const bool roundsSums = sumFormat != kFloat64;
    const int64_t packs = int64_t{lookup.rows} * ceilDiv(lookup.width, kPackSize);
    reduce(ReduceConfig::of(packs, roundsSums ? 1 : ceilDiv(lookup.count, lookup.rows), true),
           ScatterAddKernel{lookup, sorted, Rounder(sumFormat), roundsSums, in(op.updates), out(op.table)});
}

}  // namespace mantissa::gpu
