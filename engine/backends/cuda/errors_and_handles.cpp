#include "engine/backends/cuda/errors_and_handles.h"

#include <array>
#include <stdexcept>

#include "engine/support/text.h"

namespace mantissa::cuda {

void check(cudaError_t status, const char* action) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // Clears the error, which the next launch would otherwise report.
    throw std::runtime_error(fmt::format("CUDA failed in {}: {}.", action, cudaGetErrorString(status)));
}

void check(cublasStatus_t status, const char* action) {
    if (status != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error(fmt::format("cuBLASLt failed in {}: {}.", action, cublasLtGetStatusString(status)));
}

void check(cudnnStatus_t status, const char* action) {
    if (status == CUDNN_STATUS_SUCCESS) return;
    std::array<char, 512> detail{};
    cudnnGetLastErrorString(detail.data(), detail.size());
    throw std::runtime_error(
        fmt::format("cuDNN failed in {}: {}. {}", action, cudnnGetErrorString(status), detail.data()));
}

}  // namespace mantissa::cuda
