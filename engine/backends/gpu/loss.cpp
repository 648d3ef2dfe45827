#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Loss& op) {
    const bool isElementwise = op.function.isElementwise();
    const Index rows = size(op.x) / static_cast<Index>(isElementwise ? 1 : shape(op.x).back());
    auto* const score = at<math::RowScore>(op.score);
    dispatchComputeType([&]<class T>(T) {
        const LossOperands<T> operands{
            op, at<StepScalars>(op.scalars), rowMask(op.mask, rows), in(op.x), in(op.target), out(op.dx)};
        if (isElementwise)
            return reduce(ReduceConfig::of(1, rows, false, 1), ElementwiseLossKernel<T>{operands, score});
        auto* const rowScores = scratchArray<math::RowScore>(rows);
        forEachRow(shape(op.x), CrossentropyKernel<T>{operands, rowScores});
        reduce(ReduceConfig::of(1, rows, false, 16), MeanScoreKernel{rows, rowScores, score});
    });
}

}  // namespace mantissa::gpu
