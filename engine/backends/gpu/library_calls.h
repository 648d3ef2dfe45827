#pragma once

// Describes calls to cuBLASLt and cuDNN as plain values, which need none of NVIDIA's headers.

#include <array>

#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// The precision that a library multiplies and accumulates in, like cublasComputeType_t.
enum class ComputeType {
    Float64,
    /// Exact products, accumulated in float32. Tensor cores do that for 16-bit operands.
    Float32,
    /// Operands in float32 storage go through tensor cores as tf32. Used only where every operand is a tf32 value
    /// already.
    Tf32,
};

/// result = op(first) · op(second) + bias, in cuBLAS's column-major terms. It is rounded once, to the result's storage.
struct Gemm {
    struct Matrix {
        int64_t rows, columns;  // As stored, before any transpose.
        bool transposed = false;
        int64_t leadingDimension = rows;

        auto operator<=>(const Matrix&) const = default;
    };

    struct Tensors {
        const void *first, *second;
        const void* bias;  // It has the result's storage, and an element for each of its rows.
        void *result, *workspace;
    };

    Matrix first, second, result;
    Storage operands;
    ComputeType computeType;
    int64_t batchCount = 1;  // The matrices of a batch are contiguous.
    Storage resultStorage = computeType == ComputeType::Float64 ? Storage::Float64 : Storage::Float32;
    bool addsBias = false;

    auto operator<=>(const Gemm&) const = default;
};

/// One pass of a convolution without groups, in cuDNN's terms.
struct Convolution {
    /// Axes are named in the order N, C, H, W, or for the kernel K, C, R, S. In memory, C is last.
    struct Tensor {
        std::array<int64_t, 4> sizes, strides;

        static Tensor channelsLast(int64_t count, int64_t height, int64_t width, int64_t channels);
        Shape shapeInMemory() const { return {sizes[0], sizes[2], sizes[3], sizes[1]}; }

        auto operator<=>(const Tensor&) const = default;
    };

    Conv::Pass pass;
    Tensor image, kernel, features;
    std::array<int64_t, 2> padding, stride, dilation;  // Rows, then columns. Both ends have the same padding.
    Storage storage;                                   // Of the image and the kernel.
    ComputeType computeType;
    Storage featureStorage = storage;

    auto operator<=>(const Convolution&) const = default;
};

/// A row-major GEMM equals the column-major one with its operands swapped: `first` is b, and `second` is a. If y has
/// three axes, the first is the batch.
Gemm gemmFor(const MatMul& op, const std::vector<TensorType>& tensors, bool hasTf32);

/// Asymmetric padding is made symmetric by enlarging the image by the difference between its two ends. In 16-bit
/// storage cuDNN rounds the result itself, so where a bias must be added before that, it writes float32 features.
Convolution convolutionFor(const Conv& op, const std::vector<TensorType>& tensors, bool hasTf32, bool allow16Bit);

}  // namespace mantissa::gpu
