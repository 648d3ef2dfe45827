#pragma once

#include <map>
#include <optional>
#include <span>

#include "engine/backends/cuda/status.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// One of the descriptors of cuDNN's graph interface.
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
    /// Returns how many there are. Descriptors are read into ones that have been made for them.
    int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room, void* values) const;

    void finalize() const;
    /// False if cuDNN cannot do what it describes.
    bool finalizeIfSupported() const;

private:
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

/// A Convolution as cuDNN's descriptors. Making them needs no GPU, and checks that the shapes agree.
struct ConvolutionDescriptors {
    explicit ConvolutionDescriptors(const gpu::Convolution& call);

    Descriptor image, kernel, features, window, operation;
};

/// Whether an engine with these notes is repeatable, and rounds nothing before its result.
bool isExact(std::span<const cudnnBackendNumericalNote_t> notes, const gpu::Convolution& call);

/// Convolutions through cuDNN. See gpu::Device.
class Convolutions {
public:
    explicit Convolutions(cudaStream_t stream);

    std::optional<size_t> prepare(const gpu::Convolution& call);
    void run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace);

private:
    struct Plan {
        ConvolutionDescriptors descriptors;
        Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
        std::vector<Descriptor> held{};  // What the execution plan was made from, and last the plan itself.
        std::optional<size_t> workspace{};
    };

    void choose(Plan& plan, const gpu::Convolution& call, cudnnBackendHeurMode_t mode) const;

    Owned<cudnnHandle_t, cudnnDestroy> handle_;
    std::map<gpu::Convolution, Plan> plans_;
};

}  // namespace mantissa::cuda
