#include "engine/backends/cuda/cudnn_rnn.h"

namespace mantissa::cuda {
namespace {

constexpr const char* kDescribing = "describing a recurrent layer";
constexpr size_t kMinVersionForBfloat16 = 91300;

using TensorDescriptor = decltype(RnnDescriptors::state);

cudnnForwardMode_t modeOf(const gpu::RnnCall& call) {
    return call.isTraining ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

RnnDescriptors::Sequence describeSequence(const gpu::RnnCall& call, int64_t width) {
    auto described = createHandle<RnnDescriptors::Sequence>(kDescribing, cudnnCreateRNNDataDescriptor);
    const std::vector lengths(call.rows, static_cast<int>(call.steps));
    check(cudnnSetRNNDataDescriptor(described.get(), cudnnTypeOf(call.storage), CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                    static_cast<int>(call.steps), static_cast<int>(call.rows), static_cast<int>(width),
                                    lengths.data(), nullptr),
          kDescribing);
    return described;
}

}  // namespace

RnnDescriptors::RnnDescriptors(const gpu::RnnCall& call)
    : layer(createHandle<decltype(layer)>(kDescribing, cudnnCreateRNNDescriptor)),
      x(describeSequence(call, call.gates() * call.units)),
      y(describeSequence(call, call.units)),
      state(createHandle<TensorDescriptor>(kDescribing, cudnnCreateTensorDescriptor)) {
    const auto units = static_cast<int>(call.units), rows = static_cast<int>(call.rows);
    // By default, float32 would go through tensor cores as TF32.
    const cudnnMathType_t math = call.storage == Storage::Float32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH;
    check(cudnnSetRNNDescriptor_v8(
              layer.get(), CUDNN_RNN_ALGO_STANDARD, call.isLstm ? CUDNN_LSTM : CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
              CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, cudnnTypeOf(call.storage), CUDNN_DATA_FLOAT, math,
              static_cast<int>(call.gates()) * units, units, units, 1, nullptr, CUDNN_RNN_PADDED_IO_DISABLED),
          kDescribing);
    const std::array sizes{1, rows, units}, strides{rows * units, units, 1};
    check(cudnnSetTensorNdDescriptor(state.get(), cudnnTypeOf(call.storage), 3, sizes.data(), strides.data()),
          kDescribing);
}

CudnnRnn::CudnnRnn(cudaStream_t stream) : handle_(createHandle<decltype(handle_)>("starting", cudnnCreate)) {
    check(cudnnSetStream(handle_.get(), stream), "starting");
}

std::optional<gpu::RnnCall::MemoryLayout> CudnnRnn::queryMemoryLayout(const gpu::RnnCall& call,
                                                                      const RnnDescriptors& described) const {
    gpu::RnnCall::MemoryLayout memoryLayout{};
    const cudnnStatus_t status =
        cudnnGetRNNTempSpaceSizes(handle_.get(), described.layer.get(), modeOf(call), described.x.get(),
                                  &memoryLayout.workspace, &memoryLayout.reserve);
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return std::nullopt;
    check(status, kDescribing);
    check(cudnnGetRNNWeightSpaceSize(handle_.get(), described.layer.get(), &memoryLayout.weights), kDescribing);

    // cuDNN reports where each parameter lies only as an address in an allocated weight space.
    const auto weights = createHandle<UniqueHandle<void*, cudaFree>>(
        kDescribing, static_cast<cudaError_t (*)(void**, size_t)>(cudaMalloc), memoryLayout.weights);
    const auto matrix = createHandle<TensorDescriptor>(kDescribing, cudnnCreateTensorDescriptor),
               bias = createHandle<TensorDescriptor>(kDescribing, cudnnCreateTensorDescriptor);
    const auto offsetsOf = [&](int64_t part) {
        std::array<void*, 2> addresses{};
        check(
            cudnnGetRNNWeightParams(handle_.get(), described.layer.get(), 0, memoryLayout.weights, weights.get(),
                                    static_cast<int>(part), matrix.get(), addresses.data(), bias.get(), &addresses[1]),
            kDescribing);
        const auto offsetOf = [&](void* address) {
            return (static_cast<std::byte*>(address) - static_cast<std::byte*>(weights.get())) /
                   static_cast<int64_t>(bytesPerElement(call.storage));
        };
        return std::pair(offsetOf(addresses[0]), offsetOf(addresses[1]));
    };
    for (int64_t gate = 0; gate < call.gates(); ++gate) {
        memoryLayout.inputWeights[gate] = offsetsOf(gate).first;
        std::tie(memoryLayout.recurrentWeights[gate], memoryLayout.recurrentBias[gate]) =
            offsetsOf(call.gates() + gate);
    }
    return memoryLayout;
}

std::optional<gpu::RnnCall::MemoryLayout> CudnnRnn::prepare(const gpu::RnnCall& call) {
    if (call.storage == Storage::Bfloat16 && cudnnGetVersion() < kMinVersionForBfloat16) return std::nullopt;
    if (const auto cached = plans_.find(call); cached != plans_.end()) return cached->second.memoryLayout;
    Plan plan{RnnDescriptors(call)};
    plan.memoryLayout = queryMemoryLayout(call, plan.descriptors);
    return plans_.emplace(call, std::move(plan)).first->second.memoryLayout;
}

void CudnnRnn::run(const gpu::RnnCall& call, const gpu::RnnCall::Tensors& tensors) {
    const Plan& plan = plans_.at(call);
    const auto& [layer, x, y, state] = plan.descriptors;
    const gpu::RnnCall::MemoryLayout memoryLayout = plan.memoryLayout.value_or(gpu::RnnCall::MemoryLayout{});
    if (tensors.dy == nullptr) {
        return check(
            cudnnRNNForward(handle_.get(), layer.get(), modeOf(call), tensors.lengths, x.get(), tensors.x, y.get(),
                            tensors.y, state.get(), tensors.hx, nullptr, state.get(), tensors.cx, tensors.cy,
                            memoryLayout.weights, tensors.weights, memoryLayout.workspace, tensors.workspace,
                            memoryLayout.reserve, call.isTraining ? tensors.reserve : nullptr),
            "a recurrent layer");
    }
    check(cudnnRNNBackwardData_v8(handle_.get(), layer.get(), tensors.lengths, y.get(), tensors.y, tensors.dy, x.get(),
                                  tensors.dx, state.get(), tensors.hx, nullptr, tensors.dhx, state.get(), tensors.cx,
                                  tensors.dcy, tensors.dcx, memoryLayout.weights, tensors.weights,
                                  memoryLayout.workspace, tensors.workspace, memoryLayout.reserve, tensors.reserve),
          "a recurrent layer's backward pass");
}

}  // namespace mantissa::cuda
