#pragma once

// What reading and writing HDF5 share.

#include <hdf5.h>

#include <mutex>

#include "engine/support/error.h"

namespace mantissa {

inline void checkHdf5(int64_t status) {
    if (status < 0) refuse("the weights are damaged or cut off. Save the model again.");
}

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

/// Not every build of the library is safe for threads, and a child must not begin while another thread is inside it.
inline std::unique_lock<std::mutex> lockHdf5() {
    static std::mutex mutex;
    std::unique_lock lock(mutex);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    return lock;
}

/// The library refuses an image whose name is that of a real file, which this one cannot be.
inline constexpr const char* kHdf5ImageName = "/dev/null/weights";

}  // namespace mantissa
