#pragma once

#include "engine/ops/backend.h"

namespace mantissa {

/// The scratch memory for activations and gradients. The plans on a back end share it, and use it one at a time.
class Arena {
public:
    explicit Arena(Backend& backend) : backend_(backend), buffer_(backend.allocate(0)) {}

    Backend& backend() const { return backend_; }
    Buffer& buffer() const { return *buffer_; }
    size_t bytes() const { return bytes_; }
    /// Makes the buffer at least this large. If it has to grow, its contents are lost.
    void reserve(size_t bytes);
    /// Frees the memory until the next reserve().
    void release();

private:
    Backend& backend_;
    std::unique_ptr<Buffer> buffer_;
    size_t bytes_ = 0;
};

}  // namespace mantissa
