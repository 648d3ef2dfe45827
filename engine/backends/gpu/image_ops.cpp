#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Draw& op) {
    forEach(size(op.y),
            RandomFillKernel{op, at<StepScalars>(op.scalars), static_cast<Index>(shape(op.y)[1]), out(op.y)});
}

void Launcher::operator()(const Pad& op) {
    stridedCopy({view(op.x), {}, {0, op.top, op.left, 0}}, shape(op.y), view(op.y));
}

void Launcher::operator()(const Resample& op) {
    const Shape &from = shape(op.x), &to = shape(op.y);
    dispatchComputeType([&]<class T>(T) {
        forEach(size(op.y), ResampleKernel<T>{{op, from, to},
                                              op.backward,
                                              static_cast<Index>(from[1]),
                                              static_cast<Index>(to[1]),
                                              static_cast<Index>(to[2]),
                                              in(op.x),
                                              out(op.y)});
    });
}

void Launcher::operator()(const Warp& op) {
    const Shape &source = shape(op.backward ? op.y : op.x), &result = shape(op.backward ? op.x : op.y);
    const auto narrow = [](int64_t count) { return static_cast<Index>(count); };
    dispatchComputeType([&]<class T>(T) {
        const WarpGeometry<T> geometry{{op.options, source},
                                       in(op.amounts),
                                       narrow(shape(op.amounts)[1]),
                                       narrow(source[1] * source[2]),
                                       narrow(result[1]),
                                       narrow(result[2]),
                                       narrow(result[3])};
        if (!op.backward)
            return forEach(elementCount(result, 0, 3),
                           WarpKernel<T>{geometry, static_cast<T>(op.options.fillValue), in(op.x), out(op.y)});
        const View sums = scratchView(source, computeStorage());
        forEach(source[0] * source[3], WarpGradKernel<T>{geometry, in(op.x), reinterpret_cast<T*>(sums.address)});
        stridedCopy({sums}, source, view(op.y));
    });
}

}  // namespace mantissa::gpu
