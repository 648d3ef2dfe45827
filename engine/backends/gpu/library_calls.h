#pragma once

// What cuBLASLt and cuDNN are asked to do, as plain values.

#include <array>

#include "engine/ops/operations.h"

namespace mantissa::gpu {

enum class Arithmetic {
    Float64,
    /// Exact products, summed in float32. Tensor cores do that for 16-bit operands.
    Float32,
    /// Operands in float32 storage go through tensor cores as tf32. Asked for only where that changes none.
    Tf32,
};

/// result = op(first) · op(second), in cuBLAS's column-major terms. The result is in float32, or in float64.
struct Gemm {
    struct Matrix {
        int64_t rows, columns;  // As it is stored. Its leading dimension is `rows`.
        bool transposed = false;

        auto operator<=>(const Matrix&) const = default;
    };

    Matrix first, second, result;
    Storage operands;
    Arithmetic arithmetic;
    int64_t count = 1;  // Of products, whose matrices lie one after another.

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
    Arithmetic arithmetic;

    auto operator<=>(const Convolution&) const = default;
};

/// One recurrent layer in one direction, in cuDNN's terms. Sequences are [steps, rows, width], and every row has all
/// the steps. The input is as wide as all the gates together. Gates go i, f, c, o, or r, z, h.
struct RnnCall {
    bool isLstm;  // Else it is a GRU.
    int64_t steps, rows, units;
    Storage storage;
    bool trains;

    int64_t gates() const { return isLstm ? 4 : 3; }

    struct Needs {
        size_t weights, workspace, reserve;  // In bytes.
        /// In elements, where each gate's part of the weights is. A matrix has a row for each unit.
        std::array<int64_t, 4> inputMatrix, stateMatrix, stateBias;
    };

    /// Null states are zeros, or unwanted. The backward pass needs all that the forward one had, but for x and cy.
    struct Tensors {
        const int32_t* lengths;
        void *weights, *x, *y, *hx, *cx, *cy, *reserve, *workspace;
        void *dy = nullptr, *dcy = nullptr, *dx = nullptr, *dhx = nullptr, *dcx = nullptr;
    };

    auto operator<=>(const RnnCall&) const = default;
};

/// What keeps cuDNN from a recurrence on any GPU, if anything does.
std::optional<std::string> whyNotCudnn(const Rnn& op, const std::vector<TensorType>& tensors);
RnnCall rnnFor(const Rnn& op, const std::vector<TensorType>& tensors);

/// A row-major product is the column-major one of its operands swapped: `first` is b, and `second` is a. If y has three
/// axes, the first counts products.
Gemm gemmFor(const MatMul& op, const std::vector<TensorType>& tensors, bool hasTf32);

/// Where the padding is uneven, the image is larger than the operation's by what one end has more. In 16-bit storage
/// cuDNN rounds the result itself, so that is asked for only where nothing comes between the sum and that rounding.
Convolution convolutionFor(const Conv& op, const std::vector<TensorType>& tensors, bool hasTf32, bool mayBeNarrow);

}  // namespace mantissa::gpu
