#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::softmax(TensorId x, TensorId dy, TensorId y) {
    const auto width = static_cast<Index>(shape(x).back()), rows = size(x) / width;
    const ReduceConfig config = ReduceConfig::of(rows, width, false, 2);
    const View maxima = scratchView({rows}, computeStorage());
    dispatchComputeType([&]<class T>(T) {
        if (dy == kNoTensor) reduce(config, RowMaxKernel<T>{false, width, in(x), maxima.out()});
        const SoftmaxSumKernel<T> sums{width, in(x), in(dy), reinterpret_cast<const T*>(maxima.address),
                                       scratchArray<T>(rows)};
        reduce(config, sums);
        forEach(size(y), SoftmaxKernel<T>{sums, out(y)});
    });
}

void Launcher::operator()(const Softmax& op) {
    softmax(op.x, kNoTensor, op.y);
}

void Launcher::operator()(const SoftmaxGrad& op) {
    softmax(op.y, op.dy, op.dx);
}

}  // namespace mantissa::gpu
