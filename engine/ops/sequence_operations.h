#pragma once

// The operations on sequences and their masks. See operations.h for the rest.
//
// A mask holds integers, and 0 means masked out. It covers the leading axes of the tensor that it applies to, so each
// of its elements stands for an equal run of consecutive elements of that tensor.

#include <optional>

#include "engine/numerics/quantization.h"
#include "engine/numerics/random.h"
#include "engine/ops/math/activation_functions.h"
#include "engine/ops/step_scalars.h"

namespace mantissa {

/// Computes the mask y, as Keras's Masking does: an element is 1 if any element of x under it differs from `value`.
struct Differs {
    double value;
    TensorId x, y;
};

/// y = where(mask, x, fillValue).
struct Select {
    double fillValue;
    TensorId mask, x, y;
    /// Whether masked elements are replaced only if they are NaN or infinite.
    bool onlyNonFinite = false;

    /// Returns the output for a masked element.
    template <class T>
    MANTISSA_PORTABLE T maskedValue(T value) const {
        return onlyNonFinite && value - value == 0 ? value : static_cast<T>(fillValue);
    }
};

/// An embedding lookup: y [..., W] receives the row of table [R, W] for each id, or NaN if the id is out of range.
struct Gather {
    TensorId ids, table, y;

    /// Returns -1 if the id is out of range.
    MANTISSA_PORTABLE static int64_t rowOf(double id, int64_t rows) {
        return id >= 0 && id < static_cast<double>(rows) ? static_cast<int64_t>(id) : -1;
    }
};

/// Each row of table [R, W] receives the sum of the rows of `updates` [..., W] whose id names it. An id out of range is
/// ignored. This and Gather are each other's gradient.
struct ScatterAdd {
    TensorId ids, updates, table;
    /// If set, the rows are added in order, and each partial sum is rounded to this format.
    std::optional<Format> sumFormat{};
};

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, along the last axis. gamma and beta are optional. Without
/// `subtractsMean`, the mean is taken to be 0, which gives RMSNorm.
struct LayerNorm {
    double epsilon;
    bool subtractsMean;
    TensorId x, gamma, beta, y;
};

/// Each result is optional.
struct LayerNormGrad {
    double epsilon;
    bool subtractsMean;
    TensorId x, gamma, dy, dx, dgamma, dbeta;
};

/// The inputs and settings that Sdpa and SdpaGrad share: queries [B, I, N, D], keys [B, J, K, D] and values
/// [B, J, K, E]. Each of the K key-value heads serves N / K consecutive query heads.
struct Attention {
    TensorId queries, keys, values;
    /// The masks are optional. Their shapes are [B, I], [B, J], and [B or 1, N or 1, I, J].
    TensorId queryMask = kNoTensor, keyMask = kNoTensor, pairMask = kNoTensor;
    bool causal = false;
    /// Whether a query whose keys are all masked gets uniform weights. Otherwise its weights are zero.
    bool uniformIfFullyMasked = true;
    /// The dropout rate of the attention weights.
    double dropout = 0;
    RandomKey key{};
    TensorId scalars = kNoTensor;
    /// The factor of the scores. The default is 1 / sqrt(D).
    std::optional<double> scale{};
    TensorId bias = kNoTensor;  // Added to the scaled scores. It is [B or 1, N or 1, I, J].
    /// If set, the unscaled scores, the weights and the gradients of both are rounded to this format, as they are when
    /// the two products and the softmax are separate operations.
    std::optional<Format> scoreFormat{};
};

/// Scaled dot-product attention. y is [B, I, N, E]. The optional `weights` are [B, N, I, J], before dropout.
struct Sdpa {
    Attention params;
    TensorId y;
    TensorId weights = kNoTensor;
};

/// Each result is optional. `dkeys` and `dvalues` have all N heads, and `dbias` is the whole [B, N, I, J], so the
/// caller sums what is shared.
struct SdpaGrad {
    Attention params;
    TensorId dy, dqueries, dkeys, dvalues;
    TensorId dbias = kNoTensor;
};

enum class CellKind { Simple, Lstm, GruResetBefore, GruResetAfter };

/// One of Keras's RNN cells, with Keras's order of gates.
struct Cell {
    CellKind kind;
    ElementFunction activation{Function::Tanh};
    ElementFunction gate{Function::Sigmoid};

    MANTISSA_PORTABLE int64_t gates() const { return kind == CellKind::Simple ? 1 : kind == CellKind::Lstm ? 4 : 3; }
    /// Returns the number of derivatives that the forward pass saves for each unit and time step.
    MANTISSA_PORTABLE int64_t savedDerivatives() const {
        return kind == CellKind::Simple ? 1 : kind == CellKind::Lstm ? 6 : 5;
    }
    /// Whether the candidate state needs a second matmul, after the gates, as in a GRU with reset_after=False.
    MANTISSA_PORTABLE bool hasCandidateKernel() const { return kind == CellKind::GruResetBefore; }
};

/// The inputs and settings that Rnn and RnnGrad share, for B rows, T time steps and H units.
struct Recurrence {
    Cell cell;
    /// The mask is [B, T]. A masked step leaves the states unchanged, whatever its input holds.
    TensorId mask;
    /// The recurrent kernel is [H, gates × H]. If the cell has a candidate kernel, that holds the last H columns
    /// instead.
    TensorId kernel, candidateKernel = kNoTensor;
    /// Recurrent dropout's optional factors [B, H], which multiply the state on its way into the matmuls.
    TensorId dropoutMask = kNoTensor;
    /// Whether a masked step repeats the previous output. Otherwise, and before the first unmasked step, it outputs 0.
    bool repeatsOutput = true;
    /// Whether the mask is known to hide nothing.
    bool maskIsFull = false;

    /// The states, or their gradients, are rounded to this format by this rule at every time step.
    Format stateFormat = kFloat32;
    RoundingRule rule{};
    RandomKey key{};
    TensorId scalars = kNoTensor;
    /// How the state, or its gradient, is quantized on its way into each time step's matmul.
    std::optional<Quantization> operands{};
    int32_t product = -1;  // See ProductLabel.
    /// Whether every product, sum and gate within a cell is rounded to the state format too, and the slopes of tanh and
    /// sigmoid come from their rounded outputs.
    bool roundsEachStep = false;
};

/// The forward pass of an RNN layer. `projected` [B, T, gates × H] is the input times the input kernel, plus its bias.
/// Every other tensor is optional.
struct Rnn {
    Recurrence params;
    TensorId projected;
    TensorId bias = kNoTensor;  // Added to the result of the recurrent matmul.
    TensorId firstH = kNoTensor, firstC = kNoTensor;

    TensorId sequence = kNoTensor;  // [B, T, H]
    TensorId lastH = kNoTensor, lastC = kNoTensor;
    /// These are saved for the backward pass: the left operand of each kernel's matmul, [B, T, H], and the cell's
    /// derivatives, [B, T, Cell::savedDerivatives() × H].
    TensorId kernelInputs = kNoTensor, candidateKernelInputs = kNoTensor, savedDerivatives = kNoTensor;
};

/// Backpropagation through time. Every gradient is optional. The kernels' gradients are not computed here, but by
/// ordinary MatMuls of Rnn::kernelInputs with `dprojected` or `dproduct`.
struct RnnGrad {
    Recurrence params;
    TensorId savedDerivatives;
    TensorId dsequence = kNoTensor, dlastH = kNoTensor, dlastC = kNoTensor;

    TensorId dprojected = kNoTensor;
    /// The gradient of the recurrent matmul's result. It differs from `dprojected` only in a GRU with reset_after=True.
    TensorId dproduct = kNoTensor;
    TensorId dfirstH = kNoTensor, dfirstC = kNoTensor;
};

}  // namespace mantissa
