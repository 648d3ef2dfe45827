#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <type_traits>

#include "engine/ops/tensor.h"

namespace mantissa::cuda {

// Each check() throws a std::runtime_error that says what was being done, unless the status is success.
void check(cudaError_t status, const char* action);
void check(cublasStatus_t status, const char* action);
void check(cudnnStatus_t status, const char* action);

inline cudnnDataType_t cudnnTypeOf(Storage storage) {
    return storage == Storage::Float64   ? CUDNN_DATA_DOUBLE
           : storage == Storage::Float32 ? CUDNN_DATA_FLOAT
           : storage == Storage::Float16 ? CUDNN_DATA_HALF
                                         : CUDNN_DATA_BFLOAT16;
}

/// Ignores the status, which a destructor cannot report. Such errors are sticky, so the next call reports them.
template <auto Destroy>
struct HandleDeleter {
    template <class Handle>
    void operator()(Handle handle) const {
        Destroy(handle);
    }
};

/// Owns a CUDA, cuBLASLt or cuDNN handle.
template <class Handle, auto Destroy>
using UniqueHandle = std::unique_ptr<std::remove_pointer_t<Handle>, HandleDeleter<Destroy>>;

/// Calls a function such as cudnnCreate, whose first parameter receives the new handle, and checks its status.
template <class Owner, class Create, class... Arguments>
Owner createHandle(const char* action, Create create, Arguments... arguments) {
    typename Owner::pointer handle = nullptr;
    check(create(&handle, arguments...), action);
    return Owner(handle);
}

}  // namespace mantissa::cuda
