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

/// result = op(first) · op(second), in cuBLAS's column-major terms. The result is in float32, or in float64.
struct Gemm {
    struct Matrix {
        int64_t rows, columns;  // As stored, before any transpose. The leading dimension is `rows`.
        bool transposed = false;

        auto operator<=>(const Matrix&) const = default;
    };

    Matrix first, second, result;
    Storage operands;
    ComputeType computeType;
    int64_t batchCount = 1;  // The matrices of a batch are contiguous.

    auto operator<=>(const Gemm&) const = default;
};

/// One pass of a convolution without groups, in cuDNN's terms. All three tensors have one storage.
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
    Storage storage;
    ComputeType computeType;

    auto operator<=>(const Convolution&) const = default;
};

/// One recurrent layer in one direction, in cuDNN's terms. Sequences are [steps, rows, width], and every row has all
/// the steps. The input is as wide as all the gates together. The gates' order is i, f, c, o in an LSTM, and r, z, h in
/// a GRU.
struct RnnCall {
    bool isLstm;  // If false, the layer is a GRU.
    int64_t steps, rows, units;
    Storage storage;
    bool isTraining;

    int64_t gates() const { return isLstm ? 4 : 3; }

    /// The sizes of cuDNN's buffers, and the layout of its weight space.
    struct MemoryLayout {
        size_t weights, workspace, reserve;  // In bytes.
        /// The offset of each gate's parameters in the weight space, in elements. A matrix has a row for each unit.
        std::array<int64_t, 4> inputWeights, recurrentWeights, recurrentBias;
    };

    /// Device addresses. A null input state means zeros, and a null output state is not written. The backward pass
    /// needs the forward pass's tensors too, except x and cy.
    struct Tensors {
        const int32_t* lengths;
        void *weights, *x, *y, *hx, *cx, *cy, *reserve, *workspace;
        void *dy = nullptr, *dcy = nullptr, *dx = nullptr, *dhx = nullptr, *dcx = nullptr;
    };

    auto operator<=>(const RnnCall&) const = default;
};

/// Returns the reason why cuDNN cannot run this layer on any GPU, if there is one.
std::optional<std::string> whyNotCudnn(const Rnn& op, const std::vector<TensorType>& tensors);
RnnCall rnnFor(const Rnn& op, const std::vector<TensorType>& tensors);

/// A row-major GEMM equals the column-major one with its operands swapped: `first` is b, and `second` is a. If y has
/// three axes, the first is the batch.
Gemm gemmFor(const MatMul& op, const std::vector<TensorType>& tensors, bool hasTf32);

/// Asymmetric padding is made symmetric by enlarging the image by the difference between its two ends. In 16-bit
/// storage cuDNN rounds the result itself, so 16 bits are used only where no bias must be added before that rounding.
Convolution convolutionFor(const Conv& op, const std::vector<TensorType>& tensors, bool hasTf32, bool allow16Bit);

}  // namespace mantissa::gpu
