#pragma once

#include "engine/backends/gpu/kernels/attention.h"
#include "engine/backends/gpu/kernels/axis_reductions.h"
#include "engine/backends/gpu/kernels/batch_norm.h"
#include "engine/backends/gpu/kernels/combine.h"
#include "engine/backends/gpu/kernels/elementwise.h"
#include "engine/backends/gpu/kernels/embedding.h"
#include "engine/backends/gpu/kernels/fused_attention.h"
#include "engine/backends/gpu/kernels/image_ops.h"
#include "engine/backends/gpu/kernels/layer_norm.h"
#include "engine/backends/gpu/kernels/loss.h"
#include "engine/backends/gpu/kernels/masks.h"
#include "engine/backends/gpu/kernels/naive_gemm_conv.h"
#include "engine/backends/gpu/kernels/optimizer_update.h"
#include "engine/backends/gpu/kernels/pointwise.h"
#include "engine/backends/gpu/kernels/pooling.h"
#include "engine/backends/gpu/kernels/probes.h"
#include "engine/backends/gpu/kernels/quantize.h"
#include "engine/backends/gpu/kernels/reductions.h"
#include "engine/backends/gpu/kernels/rnn.h"
#include "engine/backends/gpu/kernels/shape_ops.h"
#include "engine/backends/gpu/kernels/softmax.h"

namespace mantissa::gpu {

/// Lists every kernel body in its launch pattern, for each compute type T. A new kernel must be added here.
template <class... T>
using KernelVariant = std::variant<
    // Element-wise
    ForEach<FillConstantKernel>, MultiTensor<CastKernel<T>>..., ForEachPack<MapKernel<T>>...,
    ForEachPack<EpilogueKernel<T>>..., ForEachPack<RoundKernel<T>>..., ForEachPack<DropoutKernel<T>>...,
    ForEachPack<PointwiseKernel<T>>..., Reduce<CombineKernel<T>>..., ForEachPack<StridedCopyKernel<T>>...,
    Reduce<FiniteAmaxKernel>, ForEach<HadamardKernel>, Reduce<TileScaleKernel>, ForEachPack<QuantizeKernel>,
    // Images
    ForEachPack<PoolKernel<T>>..., ForEachPack<PoolGradKernel<T>>..., Reduce<NaiveConvKernel<T>>...,
    Reduce<NaiveGemmKernel<T>>..., ForEach<RandomFillKernel>, ForEach<ResampleKernel<T>>..., ForEach<WarpKernel<T>>...,
    ForEach<WarpGradKernel<T>>...,
    // Normalization
    Reduce<ChannelMomentKernel<T>>..., ForEachPack<BatchNormKernel<T>>..., Reduce<BatchNormParamGradKernel<T>>...,
    ForEachPack<BatchNormInputGradKernel<T>>..., ForEachRow<LayerNormKernel<T>>...,
    ForEachRow<LayerNormInputGradKernel<T>>..., Reduce<LayerNormParamGradKernel<T>>..., ForEachRow<SoftmaxKernel<T>>...,
    ForEachRow<SoftmaxGradKernel<T>>...,
    // Sequences
    Reduce<AnyNotEqualKernel>, Reduce<MaskCountKernel>, ForEachPack<SelectKernel<T>>...,
    ForEachPack<GatherKernel<T>>..., Reduce<MergeIdsKernel>, Reduce<ScatterAddKernel>,
    ForEachRow<AttentionSoftmaxKernel<T>>..., FusedAttention<AttentionPass::Forward>,
    FusedAttention<AttentionPass::QueryGradient>, FusedAttention<AttentionPass::KeyValueGradient>, RnnStep<T, Rnn>...,
    RnnStep<T, RnnGrad>...,
    // Losses and updates
    Reduce<ElementwiseLossKernel<T>>..., ForEachRow<CrossentropyKernel<T>>..., Reduce<MeanScoreKernel>,
    Reduce<PenaltyKernel<T>>..., ForEachPack<AccumulateGradientKernel<T>>..., Reduce<CheckFiniteKernel>,
    MultiTensor<OptimizerUpdateKernel<float, false>>, MultiTensor<OptimizerUpdateKernel<T, true>>...,
    // Reductions and probes
    MultiTensor<SquareSumKernel>, MultiTensor<AmaxKernel<T>>..., Reduce<ExtremumKernel<T>>...,
    ForEach<CumulativeSumKernel>, Reduce<PartialHistogramsKernel>, Reduce<MergeHistogramsKernel>,
    ForEach<StridedSampleKernel<T>>...>;

/// Any kernel, with its arguments. The plug-in compiles one __global__ function for each alternative.
using Kernel = KernelVariant<float, double>;

// From CUDA 12.1, a kernel's arguments may take 32,764 bytes.
static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) < 32000);

}  // namespace mantissa::gpu
