#pragma once

#include <optional>

#include "engine/ops/backend.h"

namespace mantissa {

struct CpuOptions {
    /// 0 for OMP_NUM_THREADS, or else one for each processor.
    int threads = 0;
    /// Whether bfloat16 tensors take two bytes an element. By default they do with AVX2 or better.
    std::optional<bool> packBfloat16{};
    /// The same for float16.
    std::optional<bool> packFloat16{};
    /// Whether oneDNN multiplies matrices too, as a yardstick for our own tiles.
    bool libraryMultiplies = false;
};

/// oneDNN for general convolutions, and vectorised, threaded loops for the rest.
std::unique_ptr<Backend> makeCpuBackend(const CpuOptions& options = {});

}  // namespace mantissa
