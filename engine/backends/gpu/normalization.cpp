#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

void Launcher::operator()(const Moments& op) {
    const auto channels = static_cast<Index>(shape(op.x).back()), rows = size(op.x) / channels;
    dispatchComputeType([&]<class T>(T) {
        T* const means = scratchArray<T>(channels);
        const RowMask mask = rowMask(op.mask, rows);
        reduce(ReduceConfig::of(channels, rows, true),
               ChannelMomentKernel<T>{false, mask, channels, in(op.x), means, out(op.mean)});
        reduce(ReduceConfig::of(channels, rows, true),
               ChannelMomentKernel<T>{true, mask, channels, in(op.x), means, out(op.variance)});
    });
}

void Launcher::operator()(const BatchNorm& op) {
    dispatchComputeType([&]<class T>(T) {
        const BatchNormInputs<T> inputs{static_cast<Index>(shape(op.x).back()),
                                        static_cast<T>(op.epsilon),
                                        in(op.x),
                                        in(op.mean),
                                        in(op.variance),
                                        in(op.gamma)};
        forEach(size(op.y), BatchNormKernel<T>{inputs, in(op.beta), op.activation, out(op.y)});
    });
}

void Launcher::operator()(const BatchNormGrad& op) {
    const auto channels = static_cast<Index>(shape(op.x).back()), rows = size(op.x) / channels;
    dispatchComputeType([&]<class T>(T) {
        const BatchNormInputs<T> inputs{channels,    static_cast<T>(op.epsilon), in(op.x), in(op.mean), in(op.variance),
                                        in(op.gamma)};
        auto* const sums = scratchArray<SumPair<T>>(channels);
        if (op.usesBatchStatistics || op.dbeta != kNoTensor || op.dgamma != kNoTensor)
            reduce(ReduceConfig::of(channels, rows, true),
                   BatchNormParamGradKernel<T>{inputs, in(op.dy), sums, out(op.dbeta), out(op.dgamma)});
        if (op.dx != kNoTensor)
            forEach(size(op.dx), BatchNormInputGradKernel<T>{inputs, in(op.dy), op.usesBatchStatistics ? sums : nullptr,
                                                             rowMask(op.mask, rows), out(op.dx)});
    });
}

template <class T>
LayerNormStatsKernel<T> Launcher::layerNormStats(TensorId x, bool subtractMean, double epsilon) {
    const auto width = static_cast<Index>(shape(x).back()), rows = size(x) / width;
    LayerNormStatsKernel<T> body{LayerNormStatsKernel<T>::Mean,           subtractMean, width, epsilon, in(x),
                                 scratchArray<LayerNormRowStats<T>>(rows)};
    for (const auto stage : {LayerNormStatsKernel<T>::Mean, LayerNormStatsKernel<T>::Variance}) {
        body.stage = stage;
        reduce(ReduceConfig::of(rows, width, false, 2), body);
    }
    return body;
}

void Launcher::operator()(const LayerNorm& op) {
    dispatchComputeType([&]<class T>(T) {
        LayerNormStatsKernel<T> stats = layerNormStats<T>(op.x, op.subtractsMean, op.epsilon);
        stats.gamma = in(op.gamma);
        forEach(size(op.y), LayerNormKernel<T>{stats, in(op.beta), out(op.y)});
    });
}

void Launcher::operator()(const LayerNormGrad& op) {
    dispatchComputeType([&]<class T>(T) {
        LayerNormStatsKernel<T> stats = layerNormStats<T>(op.x, op.subtractsMean, op.epsilon);
        const Index rows = size(op.x) / stats.width;
        std::tie(stats.stage, stats.gamma, stats.dy) =
            std::tuple(LayerNormStatsKernel<T>::Gradient, in(op.gamma), in(op.dy));
        reduce(ReduceConfig::of(stats.width, rows, true),
               LayerNormParamGradKernel<T>{stats, out(op.dbeta), out(op.dgamma)});
        if (op.dx == kNoTensor) return;
        reduce(ReduceConfig::of(rows, stats.width, false, 2), stats);
        forEach(size(op.dx), LayerNormKernel<T>{stats, {}, out(op.dx)});
    });
}

}  // namespace mantissa::gpu
