#pragma once

// Everything that a back end must be able to do. An operation reads tensors of any format, works in float32 (float64
// if any real operand is), and rounds each result once, to the format of the tensor that receives it. Where it has a
// `then`, that function is applied to the rounded result, which is rounded again, exactly as a separate Map would.

#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/numerics/operand_format.h"
#include "engine/numerics/random.h"
#include "engine/ops/image_operations.h"
#include "engine/ops/math/element_function.h"
#include "engine/ops/math/loss.h"
#include "engine/ops/math/optimizer.h"
#include "engine/ops/math/regularizer.h"
#include "engine/ops/probe_operations.h"
#include "engine/ops/sequence_operations.h"
#include "engine/ops/update_tally.h"
#include "engine/ops/window.h"
#include "engine/support/portable.h"

namespace mantissa {

/// y holds these values.
struct Constant {
    std::vector<double> values;
    TensorId y;
};

/// y = function(x). With the identity, a cast.
struct Map {
    ElementFunction function;
    TensorId x, y;
};

struct MapGrad {
    ElementFunction function;
    TensorId x, dy, dx;
};

/// A cast under any rule.
struct Round {
    RoundingRule rule;
    RandomKey key;
    int64_t perRow;  // Elements for each row of the batch, or 0 for a tensor that has none, such as a weight.
    TensorId scalars, x, y;

    MANTISSA_PORTABLE RandomKey stepKey(const StepScalars& now) const {
        return key.with(static_cast<int64_t>(now.step));
    }
    /// Where element 0 stands in the whole batch.
    MANTISSA_PORTABLE int64_t firstElement(const StepScalars& now) const {
        return static_cast<int64_t>(now.firstRow) * perRow;
    }
};

/// y, in float32, is what x [outer, length, inner] stands for once it is stored as scaled elements. Blocks run along
/// the middle axis. The arithmetic is math::Quantizer's.
struct Quantize {
    Quantization quantization;
    TensorId x, y;
};

/// The weighted sum or the product of terms of one rank, broadcast against each other and against y, then summed over
/// the axes on which y has size 1.
struct Combine {
    enum class Kind { Sum, Product };
    Kind kind;
    std::vector<TensorId> terms;
    TensorId y;
    std::vector<double> weights{};  // Of a sum's terms. Empty for all ones.

    double weight(size_t term) const { return weights.empty() ? 1 : weights[term]; }
};

/// y [M, N] = a [M, K] · b [K, N] + bias [N]. A transposed operand is stored with its axes swapped.
struct MatMul {
    TensorId a, b, y;
    TensorId bias = kNoTensor;
    bool transposeA = false;
    bool transposeB = false;
    ElementFunction then{};
};

/// Relates image [N, H, W, C], kernel [rows, columns, C / groups, F] and features [N, H', W', F]. The forward pass
/// writes the features; each gradient pass reads the features' gradient and writes that of the tensor that it names.
struct Conv {
    enum class Pass { Forward, ImageGradient, KernelGradient };
    Pass pass;
    Window window;
    int64_t groups;
    TensorId image, kernel, features;
    TensorId bias = kNoTensor;
    ElementFunction then{};

    TensorId result() const { return pass == Pass::Forward ? features : pass == Pass::ImageGradient ? image : kernel; }
};

enum class PoolKind { Max, Average };

/// Over x [N, H, W, C]. Padding never wins and never counts. `winners` receives the tap of each first maximum.
struct Pool {
    PoolKind kind;
    Window window;
    TensorId x, y;
    TensorId winners = kNoTensor;
};

struct PoolGrad {
    PoolKind kind;
    Window window;
    TensorId dy, dx;
    TensorId winners = kNoTensor;
};

/// The mean and biased variance of each channel (the last axis), over the rows that the optional mask leaves. Each of
/// its elements stands for an equal stretch of x.
struct Moments {
    TensorId x, mean, variance;
    TensorId mask = kNoTensor;
};

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, by channel. gamma and beta are optional.
struct BatchNorm {
    double epsilon;
    bool ownStatistics;  // Whether mean and variance are the Moments of x, so that the gradient passes through them.
    TensorId x, mean, variance, gamma, beta, y;
    ElementFunction then{};
    TensorId mask = kNoTensor;  // That of the Moments, for the gradient's sake.
    /// Whether only the next operation reads y, so that a back end that fuses them need not store it.
    bool transient = false;
};

/// Each result is optional.
struct BatchNormGrad {
    double epsilon;
    bool ownStatistics;
    TensorId x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    TensorId mask = kNoTensor;
};

/// Along the last axis.
struct Softmax {
    TensorId x, y;
};

struct SoftmaxGrad {
    TensorId y, dy, dx;
};

/// Which elements of a row take the same random draw. Without axes, each has its own.
struct SharedDraws {
    struct Axis {
        uint32_t size, stride;  // A stride of 0 shares the draw along the axis.
    };

    std::array<Axis, kMaxRank> axes{};  // The innermost first.
    uint32_t rank = 0;
    bool rowsAlike = false;

    MANTISSA_PORTABLE uint32_t drawOf(uint32_t element) const {
        uint32_t draw = rank == 0 ? element : 0;
        for (uint32_t a = 0; a < rank; element /= axes[a++].size) draw += element % axes[a].size * axes[a].stride;
        return draw;
    }
};

/// Zeroes a share `rate` of x and scales up the rest. It is its own gradient.
struct Dropout {
    double rate;
    RandomKey key;
    TensorId scalars, x, y;
    SharedDraws shared{};

    MANTISSA_PORTABLE RandomKey rowKey(const StepScalars& now, int64_t row) const {
        return key.with(static_cast<int64_t>(now.step))
            .with(shared.rowsAlike ? 0 : static_cast<int64_t>(now.firstRow) + row);
    }
    /// An element is dropped when its 32 random bits are below this.
    MANTISSA_PORTABLE uint32_t threshold() const { return static_cast<uint32_t>(rate * 0x1p32); }
};

struct Concat {
    size_t axis;
    std::vector<TensorId> parts;
    TensorId y;
};

/// y is the stretch of x that begins at `start` along `axis`.
struct Slice {
    size_t axis;
    int64_t start;
    TensorId x, y;
};

/// Axis i of y is axis order[i] of x.
struct Transpose {
    std::vector<size_t> order;
    TensorId x, y;
    std::optional<size_t> reversed{};  // An axis of x that is read from its end.
};

/// Writes the math::RowScore of x, averaged over the rows that the optional mask leaves, to the figures `score`. The
/// optional dx receives the gradient of loss × weight × loss scale.
struct Loss {
    LossFunction function;
    double weight;
    TensorId scalars, x, target, score;
    TensorId dx = kNoTensor;
    TensorId mask = kNoTensor;  // Each element stands for an equal stretch of x.

    static TensorType scoreType() { return TensorType::hostScalars(sizeof(math::RowScore) / sizeof(double)); }
};

/// y [1] is the regularizer's loss on x. The optional dx receives its gradient × loss scale.
struct Penalty {
    Regularizer regularizer;
    TensorId scalars, x, y;
    TensorId dx = kNoTensor;
};

/// Writes the sum of the squares of every element of the terms to the figure y.
struct SquareSum {
    std::vector<TensorId> terms;
    TensorId y;
};

/// Writes the largest magnitude in x, or NaN if there is one, to the figure y.
struct Amax {
    TensorId x, y;
};

/// Writes ‖x - reference‖² and ‖reference‖² to the figures y.
struct Distance {
    TensorId x, reference, y;
};

/// y = gradient / loss scale + carried, where `carried` is optional.
struct Accumulate {
    TensorId scalars, gradient, carried, y;
};

/// Unscales and clips a gradient, and applies it to a variable and its slots, in place.
struct Update {
    OptimizerRule rule;
    TensorId scalars, gradient, variable;
    std::array<TensorId, OptimizerRule::kMaxSlots> slots;
    /// Whether the gradient comes from Accumulate, and so is divided by the rule's batches and not by the loss scale.
    bool accumulated = false;
    /// The SquareSum that clipping by norm goes by.
    TensorId squares = kNoTensor;
    /// How the variable and the slots are rounded.
    RoundingRule storing{};
    RandomKey key{};
    /// Optional, for Kahan summation: what rounding took from the variable, which the next update puts back.
    TensorId compensation = kNoTensor;
    /// Optional figures that receive an UpdateTally.
    TensorId tally = kNoTensor;

    template <class T>
    MANTISSA_PORTABLE math::UpdateStep<T> step(const StepScalars& now, double squareSum) const {
        const double divisor = accumulated ? static_cast<double>(rule.batchesPerUpdate) : now.lossScale;
        return {rule, now.learningRate, divisor, squareSum};
    }
    /// A remainder is often subnormal, and flushing it would lose the very updates that it is there to keep.
    RoundingRule storingOfCompensation() const { return {.saturates = storing.saturates}; }
    /// `tensor` is 0 for the variable, and counts its slots from 1.
    MANTISSA_PORTABLE RandomKey noiseKey(const StepScalars& now, size_t tensor) const {
        return key.with(static_cast<int64_t>(now.step)).with(static_cast<int64_t>(tensor));
    }
};

/// That the figure `peak` is finite.
struct FiniteCheck {
    TensorId peak;
    bool scaled;  // Whether it is divided by the loss scale first. A scale below 1 makes it grow.
    bool inFloat32;

    MANTISSA_PORTABLE bool holds(double value, double lossScale) const {
        const double unscaled = scaled ? value / lossScale : value;
        return inFloat32 ? std::isfinite(static_cast<float>(unscaled)) : std::isfinite(unscaled);
    }
};

/// Decides without the host whether a step is committed. The figure `foundInf` becomes 1 if any check fails, and stays
/// so until the host clears it. y receives a copy. While it is 1, the rest of the executable, which must hold no
/// product or convolution, is passed over.
struct CheckFinite {
    std::vector<FiniteCheck> checks;
    TensorId scalars, foundInf, y;
};

using OperationVariant =
    std::variant<Map, MapGrad, Round, Quantize, Combine, MatMul, Conv, Pool, PoolGrad, Moments, BatchNorm,
                 BatchNormGrad, Softmax, SoftmaxGrad, Dropout, Concat, Slice, Transpose, Loss, Penalty, SquareSum, Amax,
                 Distance, Accumulate, Update, CheckFinite, Differs, Select, Gather, GatherGrad, LayerNorm,
                 LayerNormGrad, Sdpa, SdpaGrad, Rnn, RnnGrad, Constant, Draw, Pad, Resample, Warp, ExponentHistogram,
                 StridedSample>;

/// A class and not an alias, so that headers which only pass operations along can declare it without including this.
struct Operation : OperationVariant {
    using OperationVariant::OperationVariant;
};

template <class... Ops>
bool isOneOf(const Operation& operation) {
    return (std::holds_alternative<Ops>(operation) || ...);
}

std::string_view nameOf(const Operation& operation);

/// The tensors that an operation reads and writes, leaving out the optional ones that it lacks.
std::vector<TensorId> readsOf(const Operation& operation);
std::vector<TensorId> writesOf(const Operation& operation);

/// Makes the operation write `to` where it wrote `from`.
void redirectWrite(Operation& operation, TensorId from, TensorId to);

/// Where a Rnn or a RnnGrad names each of its tensors, absent ones included.
std::vector<TensorId*> idsIn(Rnn& op);
std::vector<TensorId*> idsIn(RnnGrad& op);

/// How to find each element of a Transpose's result in its x.
struct Strided {
    int64_t start;
    Shape strides;
};
Strided sourceOf(const Transpose& op, const Shape& x);

/// The shape that the terms and the result of a Combine broadcast to.
Shape broadcastShape(const Combine& combine, const std::vector<TensorType>& tensors);

/// Whether the operation works in float64.
bool needsDouble(const Operation& operation, const std::vector<TensorType>& tensors);

}  // namespace mantissa
