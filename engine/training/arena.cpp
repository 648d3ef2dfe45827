#include "engine/training/arena.h"

namespace mantissa {

void Arena::release() {
    buffer_ = backend_.allocate(0);
    bytes_ = 0;
}

void Arena::reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    release();  // The old buffer and the new one may not fit in memory together.
    buffer_ = backend_.allocate(bytes);
    bytes_ = bytes;
}

}  // namespace mantissa
