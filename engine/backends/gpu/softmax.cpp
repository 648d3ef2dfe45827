#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Softmax& op) {
    dispatchComputeType([&]<class T>(T) { forEachRow(shape(op.x), SoftmaxKernel<T>{in(op.x), out(op.y), op.isLog}); });
}

void Launcher::operator()(const SoftmaxGrad& op) {
    dispatchComputeType(
        [&]<class T>(T) { forEachRow(shape(op.y), SoftmaxGradKernel<T>{in(op.y), in(op.dy), out(op.dx), op.isLog}); });
}

}  // namespace mantissa::gpu
