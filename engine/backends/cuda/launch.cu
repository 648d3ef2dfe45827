#include "engine/backends/cuda/launch.h"
#include "engine/backends/gpu/kernels/simt_block.h"

namespace mantissa::cuda {
namespace {

using gpu::Index;

/// The Thread of simt_block.h.
struct CudaThread {
    __device__ __forceinline__ static Index index() { return threadIdx.x; }
    __device__ __forceinline__ static uint32_t shuffleXor(unsigned lanes, uint32_t word, Index bits) {
        return __shfl_xor_sync(lanes, word, bits);
    }
    __device__ __forceinline__ static void synchronize() { __syncthreads(); }
    __device__ __forceinline__ static bool synchronize(bool flag) { return __syncthreads_or(flag) != 0; }

    /// The counter wraps round to 0, ready for the next launch.
    __device__ __forceinline__ static bool arrive(Index* counter, Index blocks) {
        __threadfence();
        const bool isLast = atomicInc(counter, blocks - 1) == blocks - 1;
        if (isLast) __threadfence();
        return isLast;
    }

    /// Transposes an 8 × 8 matrix, of which each thread has two adjacent elements.
    __device__ __forceinline__ static uint32_t transposed(uint32_t pair) {
        uint32_t result = 0;
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(pair));
        return result;
    }

    /// Adds a 16 × 16 by 16 × 8 product to two adjacent sums in each of the thread's two rows.
    __device__ __forceinline__ static void multiplyAdd([[maybe_unused]] Storage storage,
                                                       [[maybe_unused]] const std::array<uint32_t, 4>& a,
                                                       [[maybe_unused]] uint32_t b0, [[maybe_unused]] uint32_t b1,
                                                       float* upper, float* lower) {
#if __CUDA_ARCH__ >= 800
#define MANTISSA_MMA(TYPE)                                                              \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE                 \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])       \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
        if (storage == Storage::Bfloat16) {
            MANTISSA_MMA("bf16");
        } else {
            MANTISSA_MMA("f16");
        }
#undef MANTISSA_MMA
#else
        // The launcher keeps older GPUs off this path. If their code is run on a newer one, the self-test turns it off.
        upper[0] = upper[1] = lower[0] = lower[1] = std::numeric_limits<float>::quiet_NaN();
#endif
    }
};

/// The blocks that must fit on a multiprocessor. With 1, the compiler takes all the registers that it likes, and so
/// spills none. With 0 it weighs them against occupancy, which these kernels need to keep the memory busy.
template <class Launchable>
constexpr int kMinBlocks = 1;
template <>
constexpr int kMinBlocks<gpu::MultiTensor<gpu::OptimizerUpdateKernel<float, false>>> = 0;
template <>
constexpr int kMinBlocks<gpu::Reduce<gpu::CombineKernel<float>>> = 0;
template <>
constexpr int kMinBlocks<gpu::Reduce<gpu::PartialHistogramsKernel>> = 0;
template <gpu::AttentionPass Pass>
constexpr int kMinBlocks<gpu::FusedAttention<Pass>> = 0;

// __grid_constant__ avoids a per-thread copy of the argument, even when it is indexed or its address is taken.
template <class Launchable>
__global__ void __launch_bounds__(gpu::kThreadsPerBlock, kMinBlocks<Launchable>)
    kernelEntry(const __grid_constant__ Launchable launchable, const double* skipFlag, Index* arrivals) {
    __shared__ gpu::Vector shared[Launchable::kSharedBytes / sizeof(gpu::Vector) + 1];
    if (skipFlag == nullptr || *skipFlag == 0)
        launchable.run(gpu::SimtBlock<CudaThread, Launchable::kSharedBytes>{blockIdx.x, shared, arrivals});
}

template <class Launchable>
void launchOne(const Launchable& launchable, const double* skipFlag, Index* arrivals, cudaStream_t stream) {
    kernelEntry<Launchable><<<launchable.blocks(), gpu::kThreadsPerBlock, 0, stream>>>(launchable, skipFlag, arrivals);
}

}  // namespace

cudaError_t launch(const gpu::Kernel& kernel, const double* skipFlag, Index* arrivals, cudaStream_t stream) {
    std::visit([&](const auto& launchable) { launchOne(launchable, skipFlag, arrivals, stream); }, kernel);
    return cudaGetLastError();
}

}  // namespace mantissa::cuda
