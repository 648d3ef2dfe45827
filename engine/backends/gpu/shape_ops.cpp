#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::stridedCopy(const Source& from, const Shape& size, const View& to, int64_t start) {
    const Shape fromStrides = broadcastStrides(from.view.shape), toStrides = broadcastStrides(to.shape);
    dispatchComputeType([&]<class T>(T) {
        StridedCopyKernel<T> body{{}, 0, 0, static_cast<Index>(start), from.view.in(), to.out()};
        for (size_t axis = size.size(); axis-- > 0;) {
            const size_t source = from.order.empty() ? axis : from.order[axis];
            // An axis of one element would leave each thread's pack nearly empty.
            const bool isTrivial = size[axis] == 1 && to.shape[axis] == 1 && from.view.shape[source] == 1 &&
                                   (from.shifts.empty() || from.shifts[axis] == 0);
            if (isTrivial) continue;
            body.axes.at(body.rank++) = {static_cast<Index>(size[axis]),
                                         static_cast<Index>(fromStrides[source]),
                                         static_cast<Index>(toStrides[axis]),
                                         from.shifts.empty() ? 0 : static_cast<int32_t>(from.shifts[axis]),
                                         static_cast<Index>(from.view.shape[source]),
                                         from.steps.empty() ? 1 : static_cast<Index>(from.steps[axis])};
            if (source != from.reversed) continue;
            auto& backwards = body.axes.at(body.rank - 1);
            body.fromStart = backwards.fromStride * (backwards.extent - 1);
            backwards.fromStride = -backwards.fromStride;
        }
        if (body.rank == 0) body.axes.at(body.rank++) = {1, 0, 0, 0, 1, 1};
        forEachPack(elementCount(size), body.axes[0].size, body);
    });
}

void Launcher::operator()(const Concat& op) {
    View y = view(op.y);
    const int64_t outer = elementCount(y.shape, 0, op.axis);
    y.shape = {outer, y.size() / outer};
    for (int64_t start = 0; const TensorId id : op.parts) {
        View part = view(id);
        part.shape = {outer, part.size() / outer};
        stridedCopy({part}, part.shape, y, start);
        start += part.shape[1];
    }
}

void Launcher::operator()(const Slice& op) {
    Shape shifts(shape(op.x).size()), steps(shifts.size(), 1);
    shifts[op.axis] = op.start;
    steps[op.axis] = op.step;
    stridedCopy({view(op.x), {}, shifts, {}, steps}, shape(op.y), view(op.y));
}

void Launcher::operator()(const Transpose& op) {
    stridedCopy({view(op.x), op.order, {}, op.reversed}, shape(op.y), view(op.y));
}

}  // namespace mantissa::gpu
