#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Loss& op) {
    const auto width = static_cast<Index>(op.function.isElementwise() ? 1 : shape(op.x).back()),
               rows = size(op.x) / width;
    dispatchComputeType([&]<class T>(T) {
        reduce(ReduceConfig::of(1, rows, false, 1),
               LossKernel<T>{op, at<StepScalars>(op.scalars), rowMask(op.mask, rows), width, size(op.target) / rows,
                             in(op.x), in(op.target), scratchArray<T>(size(op.x)), scratchArray<T>(size(op.target)),
                             scratchArray<T>(size(op.x)), at<math::RowScore>(op.score), out(op.dx)});
    });
}

}  // namespace mantissa::gpu
