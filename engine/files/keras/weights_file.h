#pragma once

#include <memory>
#include <mutex>
#include <string_view>

#include "engine/ops/array.h"

namespace mantissa {

/// An HDF5 file in memory. Like Keras, it follows nothing that could lead to another file. Throws InputError.
class WeightsFile {
public:
    explicit WeightsFile(std::string_view image);

    /// The dataset at `key`, which must have this shape: doubles if it holds them, else floats.
    Array read(const std::string& key, const Shape& shape, bool isCount = false) const;

private:
    std::unique_lock<std::mutex> library_;  // Not every build of HDF5 is safe for threads.
    std::shared_ptr<const int64_t> file_;
};

}  // namespace mantissa
