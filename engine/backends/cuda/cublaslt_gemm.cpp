#include "engine/backends/cuda/cublaslt_gemm.h"

#include "engine/ops/backend.h"

namespace mantissa::cuda {
namespace {

using gpu::ComputeType;

constexpr const char* kDescribing = "describing a product";

cudaDataType_t typeOf(Storage storage) {
    return storage == Storage::Float64   ? CUDA_R_64F
           : storage == Storage::Float32 ? CUDA_R_32F
           : storage == Storage::Float16 ? CUDA_R_16F
                                         : CUDA_R_16BF;
}

GemmDescriptors::Layout layoutOf(const gpu::Gemm::Matrix& matrix, cudaDataType_t type, int64_t batchCount) {
    auto layout = createHandle<GemmDescriptors::Layout>(kDescribing, cublasLtMatrixLayoutCreate, type, matrix.rows,
                                                        matrix.columns, matrix.leadingDimension);
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, const auto& value) {
        check(cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof(value)), kDescribing);
    };
    if (batchCount > 1) {
        set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batchCount));
        set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.leadingDimension * matrix.columns);
    }
    return layout;
}

template <class Value>
void setAttribute(const GemmDescriptors& described, cublasLtMatmulDescAttributes_t attribute, Value value) {
    check(cublasLtMatmulDescSetAttribute(described.operation.get(), attribute, static_cast<const void*>(&value),
                                         sizeof(value)),
          kDescribing);
}

}  // namespace

GemmDescriptors::GemmDescriptors(const gpu::Gemm& call) {
    const cudaDataType_t accumulatorType = call.computeType == ComputeType::Float64 ? CUDA_R_64F : CUDA_R_32F;
    const cublasComputeType_t compute = call.computeType == ComputeType::Float64 ? CUBLAS_COMPUTE_64F
                                        : call.computeType == ComputeType::Tf32  ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                                 : CUBLAS_COMPUTE_32F;
    operation = createHandle<decltype(operation)>(kDescribing, cublasLtMatmulDescCreate, compute, accumulatorType);
    setAttribute(*this, CUBLASLT_MATMUL_DESC_TRANSA, call.first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    setAttribute(*this, CUBLASLT_MATMUL_DESC_TRANSB, call.second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (call.addsBias) setAttribute(*this, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    first = layoutOf(call.first, typeOf(call.operands), call.batchCount);
    second = layoutOf(call.second, typeOf(call.operands), call.batchCount);
    result = layoutOf(call.result, typeOf(call.resultStorage), call.batchCount);

    preference = createHandle<decltype(preference)>(kDescribing, cublasLtMatmulPreferenceCreate);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, const auto& value) {
        check(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(value)), kDescribing);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20U);
    // The other split-K schemes accumulate in the output's own memory, in no fixed order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto attribute :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
        prefer(attribute, uint32_t{kBufferAlignment});
}

CublasLtGemm::CublasLtGemm(cudaStream_t stream)
    : stream_(stream), handle_(createHandle<decltype(handle_)>("starting", cublasLtCreate)) {}

std::optional<size_t> CublasLtGemm::prepare(const gpu::Gemm& call) {
    auto cached = plans_.find(call);
    if (cached == plans_.end()) {
        Plan plan{GemmDescriptors(call)};
        const auto& [operation, first, second, result, preference] = plan.descriptors;
        const cublasStatus_t status =
            cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation.get(), first.get(), second.get(), result.get(),
                                           result.get(), preference.get(), 1, &plan.heuristic, &plan.algorithmCount);
        if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "choosing how to multiply");
        if (status != CUBLAS_STATUS_SUCCESS) plan.algorithmCount = 0;
        cached = plans_.emplace(call, std::move(plan)).first;
    }
    return cached->second.algorithmCount == 0 ? std::nullopt : std::optional(cached->second.heuristic.workspaceSize);
}

void CublasLtGemm::run(const gpu::Gemm& call, const gpu::Gemm::Tensors& tensors) {
    const GemmDescriptors& described = plans_.at(call).descriptors;
    const cublasLtMatmulHeuristicResult_t& heuristic = plans_.at(call).heuristic;
    if (call.addsBias) setAttribute(described, CUBLASLT_MATMUL_DESC_BIAS_POINTER, tensors.bias);
    const auto multiply = [&](auto one, auto zero) {
        check(cublasLtMatmul(handle_.get(), described.operation.get(), &one, tensors.first, described.first.get(),
                             tensors.second, described.second.get(), &zero, tensors.result, described.result.get(),
                             tensors.result, described.result.get(), &heuristic.algo,
                             heuristic.workspaceSize == 0 ? nullptr : tensors.workspace, heuristic.workspaceSize,
                             stream_),
              "a product");
    };
    call.computeType == ComputeType::Float64 ? multiply(1.0, 0.0) : multiply(1.0F, 0.0F);
}

}  // namespace mantissa::cuda
