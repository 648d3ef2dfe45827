#include "engine/backends/cuda/cudnn_convolution.h"

#include <algorithm>

namespace mantissa::cuda {
namespace {

constexpr const char* kDescribing = "describing a convolution";
constexpr std::array<int64_t, 3> kTensorUids{'x', 'w', 'y'};
constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 30;

Descriptor describeTensor(const gpu::Convolution::Tensor& tensor, Storage storage, int64_t id) {
    constexpr int64_t kAlignment = 16;
    const cudnnDataType_t type = cudnnTypeOf(storage);
    Descriptor described(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    described.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    described.set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.sizes);
    described.set(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides);
    described.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
    described.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment);
    described.finalize();
    return described;
}

Descriptor describeConvolution(const gpu::Convolution& call) {
    const cudnnDataType_t accumulatorType = call.storage == Storage::Float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    Descriptor described(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    described.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &accumulatorType);
    described.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
    described.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2);
    described.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, call.padding);
    described.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, call.padding);
    described.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, call.dilation);
    described.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, call.stride);
    described.finalize();
    return described;
}

/// cuDNN's descriptor type and attribute names for one pass.
struct PassAttributes {
    cudnnBackendDescriptorType_t operation;
    cudnnBackendAttributeName_t image, kernel, features, convolution, alpha, beta;
};

PassAttributes attributesOf(Conv::Pass pass) {
    if (pass == Conv::Pass::Forward)
        return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
    if (pass == Conv::Pass::ImageGradient)
        return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

std::vector<cudnnBackendNumericalNote_t> numericalNotesOf(const Descriptor& configuration) {
    const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t handle = engine.get();
    configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle));
    std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    notes.resize(
        engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), notes.data()));
    return notes;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    check(cudnnBackendCreateDescriptor(type, &handle), kDescribing);
    handle_.reset(handle);
}

void Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                     const void* values) const {
    check(cudnnBackendSetAttribute(get(), name, type, count, values), kDescribing);
}

void Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor& other) const {
    cudnnBackendDescriptor_t handle = other.get();
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&handle));
}

int64_t Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t capacity,
                         void* values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, capacity, &count, values), kDescribing);
    return count;
}

void Descriptor::finalize() const {
    check(cudnnBackendFinalize(get()), kDescribing);
}

bool Descriptor::finalizeIfSupported() const {
    const cudnnStatus_t status = cudnnBackendFinalize(get());
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
    check(status, "choosing how to convolve");
    return true;
}

ConvolutionDescriptors::ConvolutionDescriptors(const gpu::Convolution& call)
    : image(describeTensor(call.image, call.storage, kTensorUids[0])),
      kernel(describeTensor(call.kernel, call.storage, kTensorUids[1])),
      features(describeTensor(call.features, call.featureStorage, kTensorUids[2])),
      convolution(describeConvolution(call)),
      operation(attributesOf(call.pass).operation) {
    const PassAttributes names = attributesOf(call.pass);
    operation.set(names.image, image);
    operation.set(names.kernel, kernel);
    operation.set(names.features, features);
    operation.set(names.convolution, convolution);
    const auto setScaling = [&](cudnnBackendAttributeType_t type, auto one, auto zero) {
        operation.set(names.alpha, type, 1, &one);
        operation.set(names.beta, type, 1, &zero);
    };
    call.storage == Storage::Float64 ? setScaling(CUDNN_TYPE_DOUBLE, 1.0, 0.0)
                                     : setScaling(CUDNN_TYPE_FLOAT, 1.0F, 0.0F);
    operation.finalize();
}

bool isExact(std::span<const cudnnBackendNumericalNote_t> notes, const gpu::Convolution& call) {
    const bool isTrueFloat32 = call.storage == Storage::Float32 && call.computeType != gpu::ComputeType::Tf32;
    return std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
        // Every other note means nondeterminism, reduced precision, or a transform (FFT, Winograd) that mixes pixels.
        return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
               (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !isTrueFloat32);
    });
}

CudnnConvolution::CudnnConvolution(cudaStream_t stream)
    : handle_(createHandle<decltype(handle_)>("starting", cudnnCreate)) {
    check(cudnnSetStream(handle_.get(), stream), "starting");
}

void CudnnConvolution::chooseEngine(Plan& plan, const gpu::Convolution& call, cudnnBackendHeurMode_t mode) const {
    const Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, plan.graph);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    if (!heuristic.finalizeIfSupported()) return;
    std::vector<Descriptor> configurations;
    std::vector<cudnnBackendDescriptor_t> handles(
        heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
    if (handles.empty()) return;
    for (cudnnBackendDescriptor_t& handle : handles)
        handle = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
    const int64_t count = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                         std::ssize(handles), static_cast<void*>(handles.data()));

    cudnnHandle_t handle = handle_.get();
    for (Descriptor& configuration : std::span(configurations).first(std::min<size_t>(count, handles.size()))) {
        if (!isExact(numericalNotesOf(configuration), call)) continue;
        Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, static_cast<const void*>(&handle));
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        // The heuristic also suggests engines that turn out not to support the problem, so any failure is skipped.
        if (cudnnBackendFinalize(execution.get()) != CUDNN_STATUS_SUCCESS) continue;
        int64_t workspace = 0;
        execution.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace);
        if (workspace > kMaxWorkspaceBytes) continue;
        plan.executionDescriptors.push_back(std::move(configuration));
        plan.executionDescriptors.push_back(std::move(execution));
        plan.workspace = workspace;
        return;
    }
}

std::optional<size_t> CudnnConvolution::prepare(const gpu::Convolution& call) {
    if (const auto cached = plans_.find(call); cached != plans_.end()) return cached->second.workspace;
    Plan plan{ConvolutionDescriptors(call)};
    cudnnHandle_t handle = handle_.get();
    plan.graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, static_cast<const void*>(&handle));
    plan.graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, plan.descriptors.operation);
    if (plan.graph.finalizeIfSupported()) {
        chooseEngine(plan, call, CUDNN_HEUR_MODE_A);
        if (!plan.workspace) chooseEngine(plan, call, CUDNN_HEUR_MODE_FALLBACK);
    }
    return plans_.emplace(call, std::move(plan)).first->second.workspace;
}

void CudnnConvolution::run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace) {
    const std::array addresses{image, kernel, features};
    const Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kTensorUids);
    arguments.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
                  static_cast<const void*>(addresses.data()));
    arguments.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, static_cast<const void*>(&workspace));
    arguments.finalize();
    check(cudnnBackendExecute(handle_.get(), plans_.at(call).executionDescriptors.back().get(), arguments.get()),
          "a convolution");
}

}  // namespace mantissa::cuda
