#pragma once

#include <set>

namespace mantissa::gpu {

/// The ways of running an operation that can each be turned off alone, as the self-test does with one that fails. The
/// narrower ones come first. Behind all of them are plain kernels of our own.
enum class FastPath {
    GemmBias,
    Gemm16BitResult,
    Gemm,
    Conv16Bit,
    ConvForward,
    ConvImageGradient,
    ConvKernelGradient,
    FusedAttention,
    FusedRnnStep,
};

/// What the launcher may use.
struct Capabilities {
    /// Whether the GPU has compute capability 8.0, with tensor cores for bfloat16 and tf32.
    bool isAmpere;
    std::set<FastPath> turnedOff{};

    bool has(FastPath path) const { return !turnedOff.contains(path) && (isAmpere || path < FastPath::FusedAttention); }
};

}  // namespace mantissa::gpu
