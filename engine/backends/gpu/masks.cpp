#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

RowMask Launcher::rowMask(TensorId mask, Index rows) {
    if (mask == kNoTensor) return {nullptr, 1, rows, nullptr};
    auto* const count = scratchArray<double>(1);
    reduce(ReduceConfig::of(1, size(mask), false), MaskCountKernel{at<int32_t>(mask), count});
    return {at<int32_t>(mask), rows / size(mask), rows, count};
}

void Launcher::operator()(const Differs& op) {
    const Index width = size(op.x) / size(op.y);
    reduce(ReduceConfig::of(size(op.y), width, false), AnyNotEqualKernel{op.value, width, in(op.x), out(op.y)});
}

void Launcher::operator()(const Select& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachPack(size(op.y),
                    SelectKernel<T>{op, size(op.x) / size(op.mask), at<int32_t>(op.mask), in(op.x), out(op.y)});
    });
}

}  // namespace mantissa::gpu
