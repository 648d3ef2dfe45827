#pragma once

#include <map>
#include <optional>
#include <span>

#include "engine/backends/cuda/errors_and_handles.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// Owns a descriptor of cuDNN's graph API (cudnnBackendDescriptor_t).
class Descriptor {
public:
    explicit Descriptor(cudnnBackendDescriptorType_t type);

    cudnnBackendDescriptor_t get() const { return handle_.get(); }

    void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
             const void* values) const;
    void set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) const {
        set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
    }
    void set(cudnnBackendAttributeName_t name, int64_t value) const { set(name, CUDNN_TYPE_INT64, 1, &value); }
    void set(cudnnBackendAttributeName_t name, const Descriptor& other) const;
    /// Returns the attribute's element count. To read descriptors, `values` must hold descriptors that already exist.
    int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t capacity,
                 void* values) const;

    void finalize() const;
    /// Returns false if cuDNN does not support what is described.
    bool finalizeIfSupported() const;

private:
    UniqueHandle<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

/// The cuDNN descriptors for a Convolution. Making them needs no GPU, and checks that the shapes agree.
struct ConvolutionDescriptors {
    explicit ConvolutionDescriptors(const gpu::Convolution& call);

    Descriptor image, kernel, features, convolution, operation;
};

/// Whether a cuDNN engine with these numerical notes is deterministic, and rounds nothing before its result.
bool isExact(std::span<const cudnnBackendNumericalNote_t> notes, const gpu::Convolution& call);

/// Runs convolutions through cuDNN, caching an execution plan for each call. See gpu::Device.
class CudnnConvolution {
public:
    explicit CudnnConvolution(cudaStream_t stream);

    std::optional<size_t> prepare(const gpu::Convolution& call);
    void run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace);

private:
    struct Plan {
        ConvolutionDescriptors descriptors;
        Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
        std::vector<Descriptor> executionDescriptors{};  // The engine configuration, then the execution plan.
        std::optional<size_t> workspace{};
    };

    void chooseEngine(Plan& plan, const gpu::Convolution& call, cudnnBackendHeurMode_t mode) const;

    UniqueHandle<cudnnHandle_t, cudnnDestroy> handle_;
    std::map<gpu::Convolution, Plan> plans_;
};

}  // namespace mantissa::cuda
