#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {
namespace {

/// Sums down the rows of a tensor, with an output for each pack of its last axis.
ReduceConfig columnSums(const Shape& shape) {
    return ReduceConfig::of(ceilDiv(static_cast<Index>(shape.back()), kPackSize), elementCount(shape) / shape.back(),
                            true);
}

}  // namespace

void Launcher::operator()(const Moments& op) {
    const auto channels = static_cast<Index>(shape(op.x).back());
    const Destination means = scratchView({channels}, computeStorage()).out();
    const RowMask mask = rowMask(op.mask, size(op.x) / channels);
    dispatchComputeType([&]<class T>(T) {
        reduce(columnSums(shape(op.x)), ChannelMomentKernel<T>{false, mask, channels, in(op.x), means, out(op.mean)});
        reduce(columnSums(shape(op.x)),
               ChannelMomentKernel<T>{true, mask, channels, in(op.x), means, out(op.variance)});
    });
}

void Launcher::operator()(const BatchNorm& op) {
    const auto channels = static_cast<Index>(shape(op.x).back());
    dispatchComputeType([&]<class T>(T) {
        const BatchNormInputs<T> inputs{channels,    static_cast<T>(op.epsilon), in(op.x), in(op.mean), in(op.variance),
                                        in(op.gamma)};
        forEachPack(size(op.y), channels, BatchNormKernel<T>{inputs, in(op.beta), op.activation, out(op.y)});
    });
}

void Launcher::operator()(const BatchNormGrad& op) {
    const auto channels = static_cast<Index>(shape(op.x).back());
    const RowMask mask = rowMask(op.mask, size(op.x) / channels);
    dispatchComputeType([&]<class T>(T) {
        const BatchNormInputs<T> inputs{channels,    static_cast<T>(op.epsilon), in(op.x), in(op.mean), in(op.variance),
                                        in(op.gamma)};
        auto* const means = scratchArray<SumPair<Pack<T>>>(ceilDiv(channels, kPackSize));
        if (op.usesBatchStatistics || op.dbeta != kNoTensor || op.dgamma != kNoTensor)
            reduce(columnSums(shape(op.x)),
                   BatchNormParamGradKernel<T>{inputs, in(op.dy), mask, means, out(op.dbeta), out(op.dgamma)});
        if (op.dx != kNoTensor)
            forEachPack(size(op.dx), channels,
                        BatchNormInputGradKernel<T>{inputs, in(op.dy), op.usesBatchStatistics ? means : nullptr, mask,
                                                    out(op.dx)});
    });
}

void Launcher::operator()(const LayerNorm& op) {
    dispatchComputeType([&]<class T>(T) {
        forEachRow(shape(op.x),
                   LayerNormKernel<T>{{op.subtractsMean, op.epsilon, in(op.x), in(op.gamma)}, in(op.beta), out(op.y)});
    });
}

void Launcher::operator()(const LayerNormGrad& op) {
    const auto width = static_cast<Index>(shape(op.x).back());
    dispatchComputeType([&]<class T>(T) {
        auto* const statistics = scratchArray<RowStatistics<T>>(size(op.x) / width);
        forEachRow(shape(op.x),
                   LayerNormInputGradKernel<T>{
                       {op.subtractsMean, op.epsilon, in(op.x), in(op.gamma)}, in(op.dy), statistics, out(op.dx)});
        if (op.dbeta != kNoTensor || op.dgamma != kNoTensor)
            reduce(columnSums(shape(op.x)),
                   LayerNormParamGradKernel<T>{width, in(op.x), in(op.dy), statistics, out(op.dbeta), out(op.dgamma)});
    });
}

}  // namespace mantissa::gpu
