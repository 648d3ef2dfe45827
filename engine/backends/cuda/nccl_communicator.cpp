// NCCL is loaded when it is first needed, so that a machine with one GPU can do without it.

#include "engine/backends/cuda/nccl_communicator.h"

#if __has_include(<nccl.h>)

#include <dlfcn.h>
#include <nccl.h>

#include "engine/backends/cuda/errors_and_handles.h"
#include "engine/support/text.h"

namespace mantissa::cuda {
namespace {

void* ncclLibrary() {
    static void* const library = dlopen("libnccl.so.2", RTLD_NOW);
    return library;
}

template <class Function>
Function* ncclFunction(const char* name) {
    void* const found = dlsym(ncclLibrary(), name);
    if (found == nullptr) throw std::runtime_error(fmt::format("this NCCL has no {}.", name));
    return reinterpret_cast<Function*>(found);
}

template <class Function, class... Arguments>
void callNccl(const char* name, Arguments... arguments) {
    const ncclResult_t status = ncclFunction<Function>(name)(arguments...);
    if (status == ncclSuccess) return;
    const char* const reason = ncclFunction<decltype(ncclGetErrorString)>("ncclGetErrorString")(status);
    throw std::runtime_error(fmt::format("NCCL failed in {}: {}.", name, reason));
}

class NcclCommunicator final : public Communicator {
public:
    NcclCommunicator(int gpu, cudaStream_t stream) : gpu_(gpu), stream_(stream) {}
    NcclCommunicator(const NcclCommunicator&) = delete;
    NcclCommunicator& operator=(const NcclCommunicator&) = delete;

    /// Nothing is ever left queued, and unlike ncclCommDestroy this does not wait for members that may have died.
    ~NcclCommunicator() override {
        if (handle_ != nullptr) abort_(handle_);
    }

    std::string makeGroupId() override {
        ncclUniqueId id{};
        callNccl<decltype(ncclGetUniqueId)>("ncclGetUniqueId", &id);
        return {std::begin(id.internal), std::end(id.internal)};
    }

    void join(const std::string& groupId, int rank, int members) override {
        ncclUniqueId id{};
        groupId.copy(std::begin(id.internal), std::size(id.internal));
        check(cudaSetDevice(gpu_), "choosing a GPU");
        abort_ = ncclFunction<decltype(ncclCommAbort)>("ncclCommAbort");
        callNccl<decltype(ncclCommInitRank)>("ncclCommInitRank", &handle_, members, id, rank);
    }

    void allReduce(std::byte* address, int64_t count, Storage storage) override {
        check(cudaSetDevice(gpu_), "choosing a GPU");
        callNccl<decltype(ncclAllReduce)>("ncclAllReduce", address, address, static_cast<size_t>(count),
                                          storage == Storage::Float64 ? ncclFloat64 : ncclFloat32, ncclSum, handle_,
                                          stream_);
        check(cudaStreamSynchronize(stream_), "a sum over GPUs");
    }

private:
    int gpu_;
    cudaStream_t stream_;
    ncclComm_t handle_ = nullptr;
    decltype(&ncclCommAbort) abort_ = nullptr;
};

}  // namespace

std::unique_ptr<Communicator> makeNcclCommunicator(int gpu, cudaStream_t stream) {
    return ncclLibrary() == nullptr ? nullptr : std::make_unique<NcclCommunicator>(gpu, stream);
}

}  // namespace mantissa::cuda

#else

std::unique_ptr<mantissa::Communicator> mantissa::cuda::makeNcclCommunicator(int, cudaStream_t) {
    return nullptr;
}

#endif
