#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

EmbeddingIds Launcher::embeddingIds(TensorId ids, TensorId table) const {
    return {in(ids), size(ids), static_cast<Index>(shape(table)[0]), static_cast<Index>(shape(table)[1])};
}

void Launcher::operator()(const Gather& op) {
    dispatchComputeType([&]<class T>(T) {
        forEach(size(op.y), GatherKernel<T>{embeddingIds(op.ids, op.table), in(op.table), out(op.y)});
    });
}

void Launcher::operator()(const ScatterAdd& op) {
    const LinkEqualIdsKernel linker{embeddingIds(op.ids, op.table),
                                    scratchArray<LinkEqualIdsKernel::Link>(size(op.ids))};
    // Zero the whole table first, since the kernel writes only the rows that are used.
    combine(false, {}, {}, shape(op.table), view(op.table));
    forEach(size(op.ids), linker);
    forEach(size(op.updates), ScatterAddKernel{linker, op.sumFormat.value_or(kFloat64), in(op.updates), out(op.table)});
}

}  // namespace mantissa::gpu
