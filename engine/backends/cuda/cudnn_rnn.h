#pragma once

#include <map>
#include <optional>

#include "engine/backends/cuda/errors_and_handles.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// The cuDNN descriptors for an RnnCall. Making them needs no GPU.
struct RnnDescriptors {
    using Sequence = UniqueHandle<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

    explicit RnnDescriptors(const gpu::RnnCall& call);

    UniqueHandle<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> layer;
    Sequence x, y;
    UniqueHandle<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> state;
};

/// Runs LSTM and GRU layers through cuDNN's RNN API. See gpu::Device.
class CudnnRnn {
public:
    explicit CudnnRnn(cudaStream_t stream);

    std::optional<gpu::RnnCall::MemoryLayout> prepare(const gpu::RnnCall& call);
    void run(const gpu::RnnCall& call, const gpu::RnnCall::Tensors& tensors);

private:
    struct Plan {
        RnnDescriptors descriptors;
        std::optional<gpu::RnnCall::MemoryLayout> memoryLayout{};
    };

    std::optional<gpu::RnnCall::MemoryLayout> queryMemoryLayout(const gpu::RnnCall& call,
                                                                const RnnDescriptors& described) const;

    UniqueHandle<cudnnHandle_t, cudnnDestroy> handle_;
    std::map<gpu::RnnCall, Plan> plans_;
};

}  // namespace mantissa::cuda
