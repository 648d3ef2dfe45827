#pragma once

#include <map>
#include <optional>

#include "engine/backends/cuda/status.h"
#include "engine/backends/gpu/library_calls.h"

namespace mantissa::cuda {

/// An RnnCall as cuDNN's descriptors. Making them needs no GPU.
struct RnnDescriptors {
    using Sequence = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

    explicit RnnDescriptors(const gpu::RnnCall& call);

    Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor> layer;
    Sequence x, y;
    Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> state;
};

/// Recurrent layers through cuDNN. See gpu::Device.
class Recurrences {
public:
    explicit Recurrences(cudaStream_t stream);

    std::optional<gpu::RnnCall::Needs> prepare(const gpu::RnnCall& call);
    void run(const gpu::RnnCall& call, const gpu::RnnCall::Tensors& tensors);

private:
    struct Plan {
        RnnDescriptors descriptors;
        std::optional<gpu::RnnCall::Needs> needs{};
    };

    std::optional<gpu::RnnCall::Needs> needsOf(const gpu::RnnCall& call, const RnnDescriptors& described) const;

    Owned<cudnnHandle_t, cudnnDestroy> handle_;
    std::map<gpu::RnnCall, Plan> plans_;
};

}  // namespace mantissa::cuda
