#pragma once

#include <cstdint>

#include "engine/numerics/format.h"

namespace mantissa {

/// The format that both operands of a matmul or a convolution are quantized to. Accumulation stays in float32.
enum class OperandFormat { Tf32, Float8, Mxfp8, Mxfp4, Nvfp4 };

/// A quantization scheme: each value is stored as a number in the `element` format, times a shared scale.
struct Quantization {
    enum class Scaling {
        None,
        /// One float32 scale, which maps the tensor's amax to the largest value of the element format.
        Tensor,
        /// A power of two for each block, as in the Open Compute Project's Microscaling Formats 1.0, section 6.3.
        PowerOfTwoBlocks,
        /// A float8_e4m3fn scale for each block, times one float32 scale for the tensor.
        Float8Blocks,
    };

    Format element;
    Scaling scaling = Scaling::None;
    /// The number of neighbours along the reduction axis that share a scale, or 0 without blocks.
    int64_t block = 0;
};

constexpr Quantization quantizationOf(OperandFormat format, bool isGradient = false) {
    using enum Quantization::Scaling;
    switch (format) {
        case OperandFormat::Tf32: break;
        case OperandFormat::Float8: return {isGradient ? kFloat8E5m2 : kFloat8E4m3, Tensor};
        case OperandFormat::Mxfp8: return {kFloat8E4m3, PowerOfTwoBlocks, 32};
        case OperandFormat::Mxfp4: return {kFloat4E2m1, PowerOfTwoBlocks, 32};
        case OperandFormat::Nvfp4: return {kFloat4E2m1, Float8Blocks, 16};
    }
    return {kTf32};
}

}  // namespace mantissa
