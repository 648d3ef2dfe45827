#pragma once

#include <map>
#include <optional>

#include "engine/backends/cuda/status.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// A Gemm as cuBLASLt's descriptors. Making them needs no GPU.
struct GemmDescriptors {
    using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

    explicit GemmDescriptors(const gpu::Gemm& call);

    Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
    Layout first, second, result;
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
};

/// Products through cuBLASLt. See gpu::Device.
class Products {
public:
    explicit Products(cudaStream_t stream);

    std::optional<size_t> prepare(const gpu::Gemm& call);
    void run(const gpu::Gemm& call, const void* first, const void* second, void* result, void* workspace);

private:
    struct Plan {
        GemmDescriptors descriptors;
        cublasLtMatmulHeuristicResult_t choice{};
        int choices = 0;
    };

    cudaStream_t stream_;
    Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
    std::map<gpu::Gemm, Plan> plans_;
};

}  // namespace mantissa::cuda
