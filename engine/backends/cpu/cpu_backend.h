#pragma once

#include <optional>

#include "engine/ops/backend.h"

namespace mantissa {

struct CpuOptions {
    /// 0 for OMP_NUM_THREADS, or else one for each processor.
    int threads = 0;
    /// Whether bfloat16 tensors take two bytes an element. By default they do where the processor computes with them.
    std::optional<bool> packBfloat16{};
};

/// oneDNN for products and convolutions, and vectorised, threaded loops for the rest.
std::unique_ptr<Backend> makeCpuBackend(const CpuOptions& options = {});

}  // namespace mantissa
