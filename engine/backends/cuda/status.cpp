#include "engine/backends/cuda/status.h"

#include <array>
#include <stdexcept>

#include "engine/support/text.h"

namespace mantissa::cuda {

void check(cudaError_t status, const char* doing) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // Or else the next launch would be blamed.
    throw std::runtime_error(fmt::format("CUDA failed in {}: {}.", doing, cudaGetErrorString(status)));
}

void check(cublasStatus_t status, const char* doing) {
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(fmt::format("cuBLASLt failed in {}: {}.", doing, cublasLtGetStatusString(status)));
}

void check(cudnnStatus_t status, const char* doing) {
    if (status == CUDNN_STATUS_SUCCESS) return;
    std::array<char, 512> detail{};
    cudnnGetLastErrorString(detail.data(), detail.size());
    throw std::runtime_error(
        fmt::format("cuDNN failed in {}: {}. {}", doing, cudnnGetErrorString(status), detail.data()));
}

}  // namespace mantissa::cuda
