#pragma once

#include <map>
#include <optional>

#include "engine/backends/cuda/errors_and_handles.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// The cuBLASLt descriptors for a Gemm. Making them needs no GPU.
struct GemmDescriptors {
    using Layout = UniqueHandle<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    explicit GemmDescriptors(const gpu::Gemm& call);

    UniqueHandle<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout first, second, result;
    UniqueHandle<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
};

/// Runs GEMMs through cuBLASLt, caching the heuristic's algorithm for each call. See gpu::Device.
class CublasLtGemm {
public:
    explicit CublasLtGemm(cudaStream_t stream);

    std::optional<size_t> prepare(const gpu::Gemm& call);
    void run(const gpu::Gemm& call, const gpu::Gemm::Tensors& tensors);

private:
    struct Plan {
        GemmDescriptors descriptors;
        cublasLtMatmulHeuristicResult_t heuristic{};
        int algorithmCount = 0;
    };

    cudaStream_t stream_;
    UniqueHandle<cublasLtHandle_t, cublasLtDestroy> handle_;
    std::map<gpu::Gemm, Plan> plans_;
};

}  // namespace mantissa::cuda
