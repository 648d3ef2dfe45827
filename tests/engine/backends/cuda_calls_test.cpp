// Checks our cuBLASLt and cuDNN descriptors as far as those libraries can without a GPU. Like the conformance test,
// it uses no test library.

#include <iostream>

#include "engine/backends/conformance/cases.h"
#include "engine/backends/cuda/cublaslt_gemm.h"
#include "engine/backends/cuda/cudnn_convolution.h"
#include "engine/backends/gpu/gpu_backend.h"

namespace {

using namespace mantissa;

int checks = 0, failures = 0;

void expect(bool condition, const std::string& what) {
    ++checks;
    if (condition) return;
    ++failures;
    std::cout << "Failed: " << what << '\n';
}

std::string errorOf(const std::function<void()>& work) {
    try {
        work();
        return {};
    } catch (const std::runtime_error& error) {
        return error.what();
    }
}

template <class Value>
Value layoutAttribute(const cuda::GemmDescriptors::Layout& layout, cublasLtMatrixLayoutAttribute_t name) {
    Value value{};
    size_t written = 0;
    cuda::check(cublasLtMatrixLayoutGetAttribute(layout.get(), name, &value, sizeof(value), &written), "a test");
    return value;
}

int32_t operationAttribute(const cuda::GemmDescriptors& described, cublasLtMatmulDescAttributes_t name) {
    int32_t value = 0;
    size_t written = 0;
    cuda::check(cublasLtMatmulDescGetAttribute(described.operation.get(), name, &value, sizeof(value), &written),
                "a test");
    return value;
}

/// cuBLASLt's descriptors accept any leading dimension, so the values are read back and checked here.
void checkGemm(const gpu::Gemm& call, Format format, const std::string& name) {
    const cuda::GemmDescriptors described(call);
    const auto sizeOf = [&](const cuda::GemmDescriptors::Layout& layout, bool transposed) {
        const auto rows = layoutAttribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
                   columns = layoutAttribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS);
        expect(layoutAttribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD) == rows, name + " is packed");
        return transposed ? std::pair(columns, rows) : std::pair(rows, columns);
    };
    const auto first =
                   sizeOf(described.first, operationAttribute(described, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T),
               second =
                   sizeOf(described.second, operationAttribute(described, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
    expect(first.second == second.first && sizeOf(described.result, false) == std::pair(first.first, second.second),
           name + " has sizes that agree");
    const int32_t compute = operationAttribute(described, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
    expect(compute == (format == kFloat64      ? CUBLAS_COMPUTE_64F
                       : format == kFloat8E4m3 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                               : CUBLAS_COMPUTE_32F),
           name + " sums in full");
    expect(layoutAttribute<int32_t>(described.result, CUBLASLT_MATRIX_LAYOUT_TYPE) ==
               (format == kFloat64 ? CUDA_R_64F : CUDA_R_32F),
           name + " is not rounded");
}

void checkConvolution(gpu::Convolution call, const std::string& name) {
    const std::string message = errorOf([&] { cuda::ConvolutionDescriptors{call}; });
    expect(message.empty(), name + ": " + message);
    call.features = gpu::Convolution::Tensor::channelsLast(call.features.sizes[0], call.features.sizes[2] + 1,
                                                           call.features.sizes[3], call.features.sizes[1]);
    expect(!errorOf([&] { cuda::ConvolutionDescriptors{call}; }).empty(), name + " is refused with a row too many");
}

void checkConformanceCaseCalls() {
    const std::unique_ptr<Backend> backend = makeGpuEmulator();
    for (const Format format : {kFloat64, kFloat32, kBfloat16, kFloat16, kFloat8E4m3}) {
        for (const conformance::Case& tested : conformance::cases(format)) {
            std::vector<TensorType> tensors = tested.program.tensors();
            for (TensorType& type : tensors) type = backend->stored(type);
            const std::string name = tested.name + " in " + format.name();
            for (const Instruction& instruction : tested.program.instructions) {
                if (const auto* op = std::get_if<MatMul>(&instruction.operation))
                    checkGemm(gpu::gemmFor(*op, tensors, true), format, name);
                const auto* op = std::get_if<Conv>(&instruction.operation);
                if (op != nullptr && op->groups == 1)
                    checkConvolution(gpu::convolutionFor(*op, tensors, true, true), name);
            }
        }
    }
}

void checkEngineFilter() {
    gpu::Convolution call{};
    const auto accepts = [&](cudnnBackendNumericalNote_t note) { return cuda::isExact(std::array{note}, call); };
    std::tie(call.storage, call.computeType) = std::pair(Storage::Float32, gpu::ComputeType::Float32);
    expect(cuda::isExact({}, call) && !accepts(CUDNN_NUMERICAL_NOTE_TENSOR_CORE), "float32 stays off tensor cores");
    call.storage = Storage::Bfloat16;
    expect(accepts(CUDNN_NUMERICAL_NOTE_TENSOR_CORE), "bfloat16 may use tensor cores");
    for (const auto note :
         {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
          CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT, CUDNN_NUMERICAL_NOTE_WINOGRAD})
        expect(!accepts(note), fmt::format("an engine with note {} is passed over", static_cast<int>(note)));
}

}  // namespace

int main(int argc, char** argv) try {
    checkConformanceCaseCalls();
    checkEngineFilter();
    const std::string why = errorOf([&] { makeCudaBackend(argc > 1 ? argv[1] : "none"); });
    expect(why.empty() || why.find("NVIDIA driver") != std::string::npos,
           "the plug-in loads, and opens a GPU or says why not: " + why);
    std::cout << checks << " checks, " << failures << " failed\n";
    return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
