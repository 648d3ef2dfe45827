#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

Ids Launcher::idsOf(TensorId ids, TensorId table) const {
    return {in(ids), size(ids), static_cast<Index>(shape(table)[0]), static_cast<Index>(shape(table)[1])};
}

void Launcher::operator()(const Gather& op) {
    inArithmetic(
        [&]<class T>(T) { forEach(size(op.y), LookingUp<T>{idsOf(op.ids, op.table), in(op.table), out(op.y)}); });
}

void Launcher::operator()(const GatherGrad& op) {
    const Chaining chains{idsOf(op.ids, op.dtable), scratchOf<Chaining::Link>(size(op.ids))};
    combine(false, {}, {}, shape(op.dtable), view(op.dtable));
    forEach(size(op.ids), chains);
    forEach(size(op.dy), SummingChains{chains, in(op.dy), out(op.dtable)});
}

}  // namespace mantissa::gpu
