#include "engine/backends/cuda/launch.h"

namespace mantissa::cuda {
namespace {

/// The Block that launch_patterns.h describes, as a CUDA thread block.
struct DeviceBlock {
    gpu::Index index;
    void* shared;

    template <class Work>
    __host__ __device__ void forEachThread([[maybe_unused]] const Work& work) const {
#ifdef __CUDA_ARCH__
        work(threadIdx.x);
        __syncthreads();
#endif
    }
};

// __grid_constant__ avoids a per-thread copy of the argument, even when it is indexed or its address is taken.
template <class Launchable>
__global__ void __launch_bounds__(gpu::kThreadsPerBlock)
    kernelEntry(const __grid_constant__ Launchable launchable, const double* skipFlag) {
    __shared__ double shared[gpu::kSharedBytes / sizeof(double)];
    if (skipFlag == nullptr || *skipFlag == 0) launchable.run(DeviceBlock{blockIdx.x, shared});
}

template <class Launchable>
void launchOne(const Launchable& launchable, gpu::Index blocks, const double* skipFlag, cudaStream_t stream) {
    kernelEntry<Launchable><<<blocks, gpu::kThreadsPerBlock, 0, stream>>>(launchable, skipFlag);
}

}  // namespace

cudaError_t launch(const gpu::Kernel& kernel, gpu::Index blocks, const double* skipFlag, cudaStream_t stream) {
    std::visit([&](const auto& launchable) { launchOne(launchable, blocks, skipFlag, stream); }, kernel);
    return cudaGetLastError();
}

}  // namespace mantissa::cuda
