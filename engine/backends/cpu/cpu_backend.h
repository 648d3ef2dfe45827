#pragma once

#include <atomic>
#include <optional>

#include "engine/ops/backend.h"

namespace mantissa {

/// The settings of makeCpuBackend().
struct CpuOptions {
    /// The number of threads. With 0 it is OMP_NUM_THREADS if that is set, and otherwise one for each processor.
    int threads = 0;
    /// Whether bfloat16 tensors take two bytes an element. By default they do with AVX2 or better, whether or not the
    /// processor has bfloat16 instructions. Formats that are not packed are stored as float32.
    std::optional<bool> packBfloat16{};
    /// The same for float16.
    std::optional<bool> packFloat16{};
    /// Sends MatMul to oneDNN too, as a baseline for benchmarks and tests of our own GEMM.
    bool useOneDnnMatMul = false;
};

/// Uses our own GEMM for matmuls and most convolutions, oneDNN for the other convolutions, and vectorised, threaded
/// loops for the rest. Most operations on float64 or integers fall back to the reference back end, on one thread.
std::unique_ptr<Backend> makeCpuBackend(const CpuOptions& options = {});

/// From now on, the kernels that the calling thread runs take only their share of the cores, as one of so many `jobs`.
/// Their work is split as before, so every result keeps its bits. `jobs` must outlive the thread.
void shareCpuCores(const std::atomic<int>& jobs);

}  // namespace mantissa
