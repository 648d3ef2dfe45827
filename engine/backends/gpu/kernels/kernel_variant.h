#pragma once

#include "engine/backends/gpu/kernels/attention.h"
#include "engine/backends/gpu/kernels/axis_reductions.h"
#include "engine/backends/gpu/kernels/batch_norm.h"
#include "engine/backends/gpu/kernels/combine.h"
#include "engine/backends/gpu/kernels/cudnn_rnn_packing.h"
#include "engine/backends/gpu/kernels/elementwise.h"
#include "engine/backends/gpu/kernels/embedding.h"
#include "engine/backends/gpu/kernels/image_ops.h"
#include "engine/backends/gpu/kernels/layer_norm.h"
#include "engine/backends/gpu/kernels/loss.h"
#include "engine/backends/gpu/kernels/masks.h"
#include "engine/backends/gpu/kernels/naive_gemm_conv.h"
#include "engine/backends/gpu/kernels/optimizer_update.h"
#include "engine/backends/gpu/kernels/pointwise.h"
#include "engine/backends/gpu/kernels/pooling.h"
#include "engine/backends/gpu/kernels/probes.h"
#include "engine/backends/gpu/kernels/reductions.h"
#include "engine/backends/gpu/kernels/rnn.h"
#include "engine/backends/gpu/kernels/shape_ops.h"
#include "engine/backends/gpu/kernels/softmax.h"

namespace mantissa::gpu {

/// Lists every kernel body in its launch pattern, for each compute type T. A new kernel must be added here.
template <class... T>
using KernelVariant = std::variant<
    ForEach<MapKernel<T>>..., ForEach<MapGradKernel<T>>..., ForEach<EpilogueKernel<T>>..., ForEach<RoundKernel<T>>...,
    ForEach<DropoutKernel<T>>..., Reduce<FiniteAmaxKernel>, ForEach<QuantizeKernel>, ForEach<StridedCopyKernel<T>>...,
    Reduce<CombineKernel<T>>..., ForEach<PoolKernel<T>>..., ForEach<PoolGradKernel<T>>...,
    Reduce<NaiveConvKernel<T>>..., Reduce<NaiveGemmKernel<T>>..., Reduce<ChannelMomentKernel<T>>...,
    ForEach<BatchNormKernel<T>>..., Reduce<BatchNormParamGradKernel<T>>..., ForEach<BatchNormInputGradKernel<T>>...,
    Reduce<RowMaxKernel<T>>..., Reduce<SoftmaxSumKernel<T>>..., ForEach<SoftmaxKernel<T>>..., Reduce<LossKernel<T>>...,
    Reduce<PenaltyKernel<T>>..., Reduce<SquareSumKernel>, ForEach<AccumulateGradientKernel<T>>...,
    Reduce<OptimizerUpdateKernel<T>>..., Reduce<CheckFiniteKernel>, Reduce<AnyNotEqualKernel>, Reduce<MaskCountKernel>,
    ForEach<SelectKernel<T>>..., ForEach<GatherKernel<T>>..., ForEach<LinkEqualIdsKernel>, ForEach<ScatterAddKernel>,
    Reduce<LayerNormStatsKernel<T>>..., ForEach<LayerNormKernel<T>>..., Reduce<LayerNormParamGradKernel<T>>...,
    Reduce<AttentionStatsKernel<T>>..., ForEach<AttentionSoftmaxKernel<T>>..., ForEach<RnnPhaseKernel<T, Rnn>>...,
    ForEach<RnnPhaseKernel<T, RnnGrad>>..., ForEach<IndexValidStepsKernel>, ForEach<PackRnnWeightsKernel>,
    ForEach<PackRnnInputKernel>, ForEach<UnpackRnnOutputKernel>, ForEach<GruResetGateKernel>,
    ForEach<PackRnnOutputGradKernel>, ForEach<UnpackRnnInputGradKernel>, ForEach<FillConstantKernel>,
    ForEach<RandomFillKernel>, ForEach<ResampleKernel<T>>..., ForEach<WarpKernel<T>>..., ForEach<WarpGradKernel<T>>...,
    Reduce<PartialHistogramsKernel>, Reduce<MergeHistogramsKernel>, ForEach<StridedSampleKernel<T>>...,
    ForEach<PointwiseKernel<T>>..., Reduce<ExtremumKernel<T>>..., ForEach<CumulativeSumKernel>>;

/// Any kernel, with its arguments. The plug-in compiles one __global__ function for each alternative.
using Kernel = KernelVariant<float, double>;

static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) < 4000);

}  // namespace mantissa::gpu
