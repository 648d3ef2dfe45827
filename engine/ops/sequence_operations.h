#pragma once

// The operations on sequences and their masks. A mask is integers, of which 0 hides. See operations.h for the rest.

#include <optional>

#include "engine/numerics/operand_format.h"
#include "engine/numerics/random.h"
#include "engine/ops/math/element_function.h"
#include "engine/ops/step_scalars.h"

namespace mantissa {

/// Each element of the mask y stands for an equal stretch of x, and says whether any of that is not `value`.
struct Differs {
    double value;
    TensorId x, y;
};

/// Each element of the mask stands for an equal stretch of x. y is x where that is set, and elsewhere `otherwise`.
struct Select {
    double otherwise;
    TensorId mask, x, y;
    /// Whether only NaN and infinity are replaced.
    bool sparesFinite = false;

    template <class T>
    MANTISSA_PORTABLE T hidden(T value) const {
        return sparesFinite && value - value == 0 ? value : static_cast<T>(otherwise);
    }
};

/// y [..., W] has the row of table [R, W] that each id names, or NaN for an id that names none.
struct Gather {
    TensorId ids, table, y;

    /// -1 for none.
    MANTISSA_PORTABLE static int64_t rowOf(double id, int64_t rows) {
        return id >= 0 && id < static_cast<double>(rows) ? static_cast<int64_t>(id) : -1;
    }
};

struct GatherGrad {
    TensorId ids, dy, dtable;
};

/// Along the last axis, y = (x - mean) / sqrt(variance + epsilon) * gamma + beta. gamma and beta are optional. Unless
/// it centres, the mean is taken for 0.
struct LayerNorm {
    double epsilon;
    bool centres;
    TensorId x, gamma, beta, y;
};

/// Each result is optional.
struct LayerNormGrad {
    double epsilon;
    bool centres;
    TensorId x, gamma, dy, dx, dgamma, dbeta;
};

/// Scaled dot-product attention of queries [B, I, N, D] to keys [B, J, N, D] and values [B, J, N, E], in N heads.
struct Attention {
    TensorId queries, keys, values;
    /// Each is optional: [B, I], [B, J], and [B or 1, N or 1, I, J].
    TensorId queryMask = kNoTensor, keyMask = kNoTensor, pairMask = kNoTensor;
    bool causal = false;
    /// Whether a query that may see no key weighs all alike. Else it weighs none.
    bool blindQueriesAverage = true;
    /// Of the weights.
    double dropout = 0;
    RandomKey key{};
    TensorId scalars = kNoTensor;
};

/// y is [B, I, N, E]. The optional `weights` are [B, N, I, J], before dropout.
struct Sdpa {
    Attention of;
    TensorId y;
    TensorId weights = kNoTensor;
};

/// Each result is optional.
struct SdpaGrad {
    Attention of;
    TensorId dy, dqueries, dkeys, dvalues;
};

enum class CellKind { Simple, Lstm, GruResetBefore, GruResetAfter };

/// Keras's cells, with its order of gates.
struct Cell {
    CellKind kind;
    ElementFunction activation{Function::Tanh};
    ElementFunction gate{Function::Sigmoid};

    MANTISSA_PORTABLE int64_t gates() const { return kind == CellKind::Simple ? 1 : kind == CellKind::Lstm ? 4 : 3; }
    /// How many derivatives of each unit and step the backward pass needs.
    MANTISSA_PORTABLE int64_t slopes() const { return kind == CellKind::Simple ? 1 : kind == CellKind::Lstm ? 6 : 5; }
    /// Whether its candidate takes a product of its own, after the gates.
    MANTISSA_PORTABLE bool isSplit() const { return kind == CellKind::GruResetBefore; }
};

/// What both passes of a recurrence over T steps of H units have.
struct Recurrence {
    Cell cell;
    /// [B, T]. A masked step leaves the states alone, whatever its input holds.
    TensorId mask;
    /// [H, gates × H]. A split cell has its candidate's columns apart.
    TensorId kernel, candidateKernel = kNoTensor;
    /// Optional, [B, H]: recurrent dropout's factors on the state, as the products see it.
    TensorId keep = kNoTensor;
    /// Whether a masked step repeats the output before it. Else, and before the first step that counts, it gives 0.
    bool repeatsOutput = true;
    /// Whether the mask is known to hide nothing.
    bool maskIsFull = false;

    /// All that one step hands to the next is rounded to this, by this rule: states, or their gradients.
    Format carried = kFloat32;
    RoundingRule rule{};
    RandomKey key{};
    TensorId scalars = kNoTensor;
    /// Of what is carried, on its way into each step's product.
    std::optional<Quantization> operands{};
    /// Whether a library may run both passes, and round within a cell as it likes. The slopes are then its own.
    bool mayUseLibrary = false;
};

/// `projected` [B, T, gates × H] is the inputs' part of each sum, with its bias. Every other tensor is optional.
struct Rnn {
    Recurrence of;
    TensorId projected;
    TensorId bias = kNoTensor;  // On the recurrent product.
    TensorId firstH = kNoTensor, firstC = kNoTensor;

    TensorId sequence = kNoTensor;  // [B, T, H]
    TensorId lastH = kNoTensor, lastC = kNoTensor;
    /// For the backward pass: what each kernel was multiplied by, [B, T, H], and the cell's derivatives, [B, T, slopes
    /// × H].
    TensorId feeds = kNoTensor, candidateFeeds = kNoTensor, slopes = kNoTensor;
};

/// Every gradient is optional. Those of the kernels are ordinary products of the feeds with these.
struct RnnGrad {
    Recurrence of;
    TensorId slopes;
    TensorId dsequence = kNoTensor, dlastH = kNoTensor, dlastC = kNoTensor;

    TensorId dprojected = kNoTensor;
    /// Of the recurrent product, where it differs from that: in a GRU that resets after it.
    TensorId dproduct = kNoTensor;
    TensorId dfirstH = kNoTensor, dfirstC = kNoTensor;
};

}  // namespace mantissa
