#pragma once

#include "engine/backends/gpu/kernels/attention.h"
#include "engine/backends/gpu/kernels/batch_norm.h"
#include "engine/backends/gpu/kernels/cudnn_rnn_packing.h"
#include "engine/backends/gpu/kernels/elementwise.h"
#include "engine/backends/gpu/kernels/embedding.h"
#include "engine/backends/gpu/kernels/images.h"
#include "engine/backends/gpu/kernels/layer_norm.h"
#include "engine/backends/gpu/kernels/layout.h"
#include "engine/backends/gpu/kernels/masks.h"
#include "engine/backends/gpu/kernels/naive_gemm_conv.h"
#include "engine/backends/gpu/kernels/pooling.h"
#include "engine/backends/gpu/kernels/probes.h"
#include "engine/backends/gpu/kernels/rnn.h"
#include "engine/backends/gpu/kernels/softmax.h"
#include "engine/backends/gpu/kernels/training.h"

namespace mantissa::gpu {

template <class... T>
using KernelIn =
    std::variant<ForEach<Mapping<T>>..., ForEach<MappingBack<T>>..., ForEach<Finishing<T>>..., ForEach<Rounding<T>>...,
                 ForEach<Dropping<T>>..., Reduce<FinitePeak>, ForEach<Quantizing>, ForEach<Gathering<T>>...,
                 Reduce<Combining<T>>..., ForEach<Pooling<T>>..., ForEach<PoolingBack<T>>..., Reduce<Convolving<T>>...,
                 Reduce<Multiplying<T>>..., Reduce<Averaging<T>>..., ForEach<Normalizing<T>>...,
                 Reduce<NormalizingSums<T>>..., ForEach<NormalizingBack<T>>..., Reduce<RowMaxKernel<T>>...,
                 Reduce<SoftmaxSums<T>>..., ForEach<Softmaxing<T>>..., Reduce<Scoring<T>>..., Reduce<Penalising<T>>...,
                 Reduce<Squaring>, ForEach<Accumulating<T>>..., Reduce<Updating<T>>..., Reduce<CheckFiniteKernel>,
                 Reduce<Differing>, Reduce<Counting>, ForEach<Selecting<T>>..., ForEach<LookingUp<T>>...,
                 ForEach<Chaining>, ForEach<SummingChains>, Reduce<RowSpreading<T>>..., ForEach<Standardizing<T>>...,
                 Reduce<StandardizingSums<T>>..., Reduce<WeighingLines<T>>..., ForEach<AttentionSoftmaxKernel<T>>...,
                 ForEach<Sweeping<T, Rnn>>..., ForEach<Sweeping<T, RnnGrad>>..., ForEach<PackingRows>,
                 ForEach<ArrangingWeights>, ForEach<PackingSums>, ForEach<UnpackingStates>, ForEach<Resetting>,
                 ForEach<PackingGradients>, ForEach<UnpackingGradients>, ForEach<Filling>, ForEach<Drawing>,
                 ForEach<ResampleKernel<T>>..., ForEach<Moving<T>>..., ForEach<MovingBack<T>>..., Reduce<Tabulating>,
                 Reduce<SummingTables>, ForEach<Picking<T>>...>;

/// Every kernel, with its arguments.
using Kernel = KernelIn<float, double>;

static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) < 4000);

}  // namespace mantissa::gpu
