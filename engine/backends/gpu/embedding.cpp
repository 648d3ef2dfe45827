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

void Launcher::operator()(const GatherGrad& op) {
    const LinkEqualIdsKernel linker{embeddingIds(op.ids, op.dtable),
                                    scratchArray<LinkEqualIdsKernel::Link>(size(op.ids))};
    // Zero the whole table first, since the kernel writes only the rows that are used.
    combine(false, {}, {}, shape(op.dtable), view(op.dtable));
    forEach(size(op.ids), linker);
    forEach(size(op.dy), GatherGradKernel{linker, in(op.dy), out(op.dtable)});
}

}  // namespace mantissa::gpu
