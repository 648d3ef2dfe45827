#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Accumulate& op) {
    dispatchComputeType([&]<class T>(T) {
        forEach(size(op.y), AccumulateGradientKernel<T>{at<StepScalars>(op.scalars), in(op.gradient),
                                                        in(op.accumulator), out(op.y), op.round});
    });
}

void Launcher::operator()(const Update& op) {
    dispatchComputeType([&]<class T>(T) {
        const OptimizerUpdateKernel<T> body{op,
                                            at<StepScalars>(op.scalars),
                                            at<double>(op.sumOfSquares),
                                            in(op.gradient),
                                            out(op.variable, op.storageRounding),
                                            out(op.slots[0], op.storageRounding),
                                            out(op.slots[1], op.storageRounding),
                                            out(op.slots[2], op.storageRounding),
                                            out(op.compensation, op.compensationRounding()),
                                            at<UpdateTally>(op.tally)};
        reduce(ReduceConfig::of(1, size(op.variable), false), body, op.tally != kNoTensor);
    });
}

}  // namespace mantissa::gpu
