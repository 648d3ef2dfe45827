#pragma once

// Helpers for calling libhdf5, shared by the reader and the writer.

#include <hdf5.h>

#include <mutex>

#include "engine/support/error.h"

namespace mantissa {

inline void checkHdf5(int64_t status) {
    if (status < 0) refuse("the weights are damaged or cut off. Save the model again.");
}

/// Owns an HDF5 identifier of any type.
class Hdf5Handle {
public:
    explicit Hdf5Handle(hid_t id) : id_(id) { checkHdf5(id); }
    Hdf5Handle(const Hdf5Handle&) = delete;
    Hdf5Handle& operator=(const Hdf5Handle&) = delete;
    ~Hdf5Handle() { H5Idec_ref(id_); }

    hid_t operator*() const { return id_; }

private:
    hid_t id_;
};

/// Takes the lock that guards every call of libhdf5. Not every build of it is thread-safe, and the process must not
/// fork while another thread is inside it.
inline std::unique_lock<std::mutex> lockHdf5() {
    static std::mutex mutex;
    std::unique_lock lock(mutex);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    return lock;
}

/// The name of an in-memory file. libhdf5 refuses the name of a file that exists, and this one cannot exist.
inline constexpr const char* kHdf5ImageName = "/dev/null/weights";

}  // namespace mantissa
