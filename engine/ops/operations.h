#pragma once

// The operations that every back end implements. An operation reads tensors of any format, computes in float32 (float64
// if any real operand is), and rounds each result once, to the format of the tensor that receives it. A fused
// `activation` is applied to the rounded result, which is then rounded again, exactly as a separate Map would. An
// optional tensor is absent when its id is kNoTensor.

#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/numerics/quantization.h"
#include "engine/numerics/random.h"
#include "engine/ops/image_operations.h"
#include "engine/ops/math/loss.h"
#include "engine/ops/math/optimizer.h"
#include "engine/ops/math/regularizer.h"
#include "engine/ops/pointwise_operations.h"
#include "engine/ops/probe_operations.h"
#include "engine/ops/sequence_operations.h"
#include "engine/ops/sliding_window.h"
#include "engine/ops/update_tally.h"
#include "engine/support/host_device.h"

namespace mantissa {

/// A cast with an explicit rounding rule, such as stochastic rounding. Other operations round to nearest.
struct Round {
    RoundingRule rule;
    RandomKey key;
    int64_t perRow;  // The elements per batch row, or 0 for a tensor with no batch axis, such as a weight.
    TensorId scalars, x, y;

    MANTISSA_PORTABLE RandomKey stepKey(const StepScalars& now) const {
        return key.with(static_cast<int64_t>(now.step));
    }
    /// Returns the index of this replica's first element in the global batch, so that replicas draw distinct noise.
    MANTISSA_PORTABLE int64_t firstElement(const StepScalars& now) const {
        return static_cast<int64_t>(now.firstRow) * perRow;
    }
};

/// Fake quantization: quantizes x [outer, length, inner] with scales, and writes the dequantized values to y. The
/// product that reads y sums over the middle axis. fakeQuantize() defines the result.
struct Quantize {
    Quantization quantization;
    TensorId x, y;
    /// If present, it receives the float32 factor that all the scales share, and y is left without that.
    TensorId tensorScale = kNoTensor;
    /// If present, this float32 stands in for the amax of x, as under delayed scaling.
    TensorId tensorAmax = kNoTensor;
    /// Stochastic rounding needs these two.
    TensorId scalars = kNoTensor;
    RandomKey key{};
    /// Whether a Hadamard transform is undone afterwards. It need not be if the other operand has it too.
    bool undoesHadamard = true;

    MANTISSA_PORTABLE RandomKey stepKey(const StepScalars& now) const {
        return key.with(static_cast<int64_t>(now.step)).with(static_cast<int64_t>(now.firstRow));
    }
};

/// Says which of a model's products a MatMul or a Conv is, or is a gradient of. Back ends do not read it.
struct ProductLabel {
    static constexpr int32_t kNone = -1;

    int32_t product = kNone;  // An index into LoweredModel::products.
    /// In the order of ProductParts::operands.
    std::array<OperandRole, 2> roles{OperandRole::FpropInput, OperandRole::FpropWeight};
};

/// Element-wise add or multiply, with broadcasting and reduction. The terms and y have one rank and are broadcast
/// against each other. The weighted sum or the product is then summed over the axes on which y has size 1.
struct Combine {
    enum class Kind { Sum, Product };
    Kind kind;
    std::vector<TensorId> terms;
    TensorId y;
    std::vector<double> weights{};  // The weight of each term of a sum. Empty means all ones.

    double weight(size_t term) const { return weights.empty() ? 1 : weights[term]; }
};

/// The largest or smallest value along the middle axis of x [outer, length, inner], in y [outer, 1, inner]. NaN wins.
/// The optional `indices` receive the position of the first such value.
struct Extremum {
    bool isMaximum;
    TensorId x, y;
    TensorId indices = kNoTensor;
};

/// The running sum along the middle axis of x [outer, length, inner], from its end if `reversed`.
struct CumulativeSum {
    bool reversed;
    TensorId x, y;
    /// Each partial sum is rounded to this format before the next value is added.
    Format sumFormat = kFloat64;
};

/// y [M, N] = a [M, K] · b [K, N] + bias [N]. A transposed operand is stored with those two axes swapped. If y has
/// three axes, then a, b and y each have a batch axis in front, as in torch.bmm.
struct MatMul {
    TensorId a, b, y;
    TensorId bias = kNoTensor;
    bool transposeA = false;
    bool transposeB = false;
    ElementFunction activation{};
    /// Whether the product is rounded to y's format before the bias is added, as two separate operations would do.
    bool roundsBeforeBias = false;
    /// Whether a recipe may apply. Lowering gives each such product a label.
    bool isQuantizable = true;
    ProductLabel label{};
};

/// A 2-D convolution, or one of its gradients, over image [N, H, W, C], kernel [rows, columns, C / groups, F] and
/// features [N, H', W', F]. The forward pass writes `features`. Each gradient pass reads the output's gradient from
/// `features`, and writes the tensor that it is named after.
struct Conv {
    enum class Pass { Forward, ImageGradient, KernelGradient };
    Pass pass;
    Window window;
    int64_t groups;
    TensorId image, kernel, features;
    TensorId bias = kNoTensor;
    ElementFunction activation{};
    ProductLabel label{};

    TensorId result() const { return pass == Pass::Forward ? features : pass == Pass::ImageGradient ? image : kernel; }
};

enum class PoolKind { Max, Average, Sum };

/// Pools x [N, H, W, C]. Padding is excluded from both the maximum and the average. The optional `argmax` receives the
/// position of the first maximum within each window.
struct Pool {
    PoolKind kind;
    Window window;
    TensorId x, y;
    TensorId argmax = kNoTensor;
    /// A Sum adds a window's values in row-major order, and rounds each partial sum to this format.
    Format sumFormat = kFloat32;
};

struct PoolGrad {
    PoolKind kind;
    Window window;
    TensorId dy, dx;
    TensorId argmax = kNoTensor;
};

/// Computes the mean and biased variance of each channel (the last axis), leaving out the rows that the optional mask
/// hides. The mask covers the leading axes of x.
struct Moments {
    TensorId x, mean, variance;
    TensorId mask = kNoTensor;
};

/// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, by channel. gamma and beta are optional.
struct BatchNorm {
    double epsilon;
    /// Whether mean and variance are the Moments of x, so that the gradient passes through them.
    bool usesBatchStatistics;
    TensorId x, mean, variance, gamma, beta, y;
    ElementFunction activation{};
    TensorId mask = kNoTensor;  // The mask that Moments used. Only the gradient needs it.
    /// Whether only the next operation reads y, so that a back end that fuses them need not store it.
    bool transient = false;
};

/// Each result is optional.
struct BatchNormGrad {
    double epsilon;
    bool usesBatchStatistics;
    TensorId x, mean, variance, gamma, dy, dx, dgamma, dbeta;
    TensorId mask = kNoTensor;
};

/// Softmax along the last axis, or its logarithm.
struct Softmax {
    TensorId x, y;
    bool isLog = false;
};

struct SoftmaxGrad {
    TensorId y, dy, dx;
    bool isLog = false;
};

/// Dropout's noise_shape: says which elements of a row share one random draw. With a rank of 0, each has its own.
struct SharedDraws {
    struct Axis {
        uint32_t size, stride;  // A stride of 0 shares the draw along the axis.
    };

    std::array<Axis, kMaxRank> axes{};  // Ordered from the innermost axis out.
    uint32_t rank = 0;
    bool sameForAllRows = false;

    /// Returns the random counter of an element of a row.
    MANTISSA_PORTABLE uint32_t counterFor(uint32_t element) const {
        uint32_t draw = rank == 0 ? element : 0;
        for (uint32_t a = 0; a < rank; element /= axes[a++].size) draw += element % axes[a].size * axes[a].stride;
        return draw;
    }
};

/// Zeroes a fraction `rate` of x and scales up the rest. The gradient is the same Dropout, applied to dy.
struct Dropout {
    double rate;
    RandomKey key;
    TensorId scalars, x, y;
    SharedDraws shared{};
    /// What the kept values are divided by, if not exactly 1 - rate.
    std::optional<double> divisor{};
    int64_t rowsPerSample = 1;  // How many rows of x belong to each row of the batch.

    MANTISSA_PORTABLE double keepScale() const { return 1 / (divisor ? *divisor : 1 - rate); }
    MANTISSA_PORTABLE RandomKey rowKey(const StepScalars& now, int64_t row) const {
        return key.with(static_cast<int64_t>(now.step))
            .with(shared.sameForAllRows ? 0 : static_cast<int64_t>(now.firstRow) * rowsPerSample + row);
    }
    /// An element is dropped when its 32 random bits are below this.
    MANTISSA_PORTABLE uint32_t threshold() const { return static_cast<uint32_t>(rate * 0x1p32); }
};

struct Concat {
    size_t axis;
    std::vector<TensorId> parts;
    TensorId y;
};

/// y takes every `step`-th element of x along `axis`, from `start`. Its length comes from the shape of y. x may be host
/// scalars, which is how element-wise operations get to read one.
struct Slice {
    size_t axis;
    int64_t start;
    TensorId x, y;
    int64_t step = 1;  // Positive.
};

/// Axis i of y is axis order[i] of x.
struct Transpose {
    std::vector<size_t> order;
    TensorId x, y;
    std::optional<size_t> reversed{};  // An axis of x that is also flipped.
};

/// Writes the loss and metrics of x to `score`, as a math::RowScore averaged over the rows that the optional mask
/// leaves. The optional dx receives the gradient of loss × weight × loss scale.
struct Loss {
    FusedLoss function;
    double weight;
    TensorId scalars, x, target, score;
    TensorId dx = kNoTensor;
    TensorId mask = kNoTensor;  // It covers the leading axes of x.

    static TensorType scoreType() { return TensorType::hostScalars(sizeof(math::RowScore) / sizeof(double)); }
};

/// y [1] is the regularizer's loss on x. The optional dx receives its gradient × loss scale.
struct Penalty {
    Regularizer regularizer;
    TensorId scalars, x, y;
    TensorId dx = kNoTensor;
};

/// Writes the sum of the squares of every element of the terms to the host scalar y.
struct SquareSum {
    std::vector<TensorId> terms;
    TensorId y;
};

/// Writes the largest magnitude in x, or NaN if there is one, to the host scalar y.
struct Amax {
    TensorId x, y;
};

/// Writes ‖x - reference‖² and ‖reference‖² to y, which is two host scalars.
struct Distance {
    TensorId x, reference, y;
};

/// Gradient accumulation: y = gradient / loss scale + accumulator, where `accumulator` is optional.
struct Accumulate {
    TensorId scalars, gradient, accumulator, y;
    StepRounder round{};  // It rounds the loss scale and the quotient.
};

/// The optimizer's step for one variable: unscales and clips the gradient, and updates the variable and its slots in
/// place.
struct Update {
    OptimizerRule rule;
    TensorId scalars, gradient, variable;
    std::array<TensorId, OptimizerRule::kMaxSlots> slots;
    /// Whether the gradient comes from Accumulate, and so is divided by the rule's batches and not by the loss scale.
    bool accumulated = false;
    /// The squared norm that clipping by norm uses, from a SquareSum.
    TensorId sumOfSquares = kNoTensor;
    /// How the variable and the slots are rounded.
    RoundingRule storageRounding{};
    RandomKey key{};
    /// The optional Kahan compensation: the rounding error of the last update, which the next one adds back.
    TensorId compensation = kNoTensor;
    /// Optional host scalars that receive an UpdateTally.
    TensorId tally = kNoTensor;
    /// If this rounds the steps, there is no compensation and no stochastic rounding.
    UpdateArithmetic arithmetic{};

    MANTISSA_PORTABLE math::UpdateContext context(const StepScalars& now) const {
        return {rule, arithmetic, now.learningRate, now.iteration};
    }
    template <class T>
    MANTISSA_PORTABLE math::UpdateStep<T> step(const StepScalars& now, double squareSum) const {
        const double divisor = accumulated ? static_cast<double>(rule.batchesPerUpdate) : now.lossScale;
        return {context(now), divisor, squareSum};
    }
    /// The compensation is never flushed: it is often subnormal, and holds the very updates that would be lost.
    RoundingRule compensationRounding() const { return {.saturates = storageRounding.saturates}; }
    /// Returns the key for stochastic rounding. `tensor` is 0 for the variable, and counts its slots from 1.
    MANTISSA_PORTABLE static RandomKey noiseKey(RandomKey ofVariable, const StepScalars& now, size_t tensor) {
        return ofVariable.with(static_cast<int64_t>(now.step)).with(static_cast<int64_t>(tensor));
    }
    RandomKey noiseKey(const StepScalars& now, size_t tensor) const { return noiseKey(key, now, tensor); }
};

/// One condition of a CheckFinite: the host scalar `peak`, which an Amax wrote, must be finite.
struct FiniteCheck {
    TensorId peak;
    bool scaled;  // Whether it is divided by the loss scale first. A scale below 1 makes it grow.
    bool inFloat32;

    MANTISSA_PORTABLE bool holds(double value, double lossScale) const {
        const double unscaled = scaled ? value / lossScale : value;
        return inFloat32 ? std::isfinite(static_cast<float>(unscaled)) : std::isfinite(unscaled);
    }
};

/// Decides on the device whether a step is applied, like found_inf in PyTorch's GradScaler. The host scalar `foundInf`
/// becomes 1 if any check fails, and stays 1 until the host clears it. y receives a copy. While it is 1, the rest of
/// the executable is skipped, and so that must hold no matmul or convolution.
struct CheckFinite {
    std::vector<FiniteCheck> checks;
    TensorId scalars, foundInf, y;
};

using OperationVariant =
    std::variant<Map, MapGrad, Round, Quantize, Combine, MatMul, Conv, Pool, PoolGrad, Moments, BatchNorm,
                 BatchNormGrad, Softmax, SoftmaxGrad, Dropout, Concat, Slice, Transpose, Loss, Penalty, SquareSum, Amax,
                 Distance, Accumulate, Update, CheckFinite, Differs, Select, Gather, ScatterAdd, LayerNorm,
                 LayerNormGrad, Sdpa, SdpaGrad, Rnn, RnnGrad, Constant, Draw, Pad, Resample, Warp, ExponentHistogram,
                 StridedSample, Pointwise, FusedPointwise, Extremum, CumulativeSum>;

/// This is a class and not an alias, so that headers which only pass operations along can forward-declare it.
struct Operation : OperationVariant {
    using OperationVariant::OperationVariant;
};

template <class... Ops>
bool isOneOf(const Operation& operation) {
    return (std::holds_alternative<Ops>(operation) || ...);
}

std::string_view nameOf(const Operation& operation);

/// These return the tensors that an operation reads and writes, leaving out absent optional ones.
std::vector<TensorId> readsOf(const Operation& operation);
std::vector<TensorId> writesOf(const Operation& operation);

/// These make the operation read or write `to` in place of `from`. Neither is for a FusedPointwise.
void redirectRead(Operation& operation, TensorId from, TensorId to);
void redirectWrite(Operation& operation, TensorId from, TensorId to);

/// These return a pointer to each tensor id of the operation, absent ones included: first inputs, then outputs.
std::vector<TensorId*> tensorIdsOf(Rnn& op);
std::vector<TensorId*> tensorIdsOf(RnnGrad& op);

/// The offset and strides at which the elements of a Transpose's output lie in its input.
struct StridedView {
    int64_t start;
    Shape strides;
};
StridedView transposedView(const Transpose& op, const Shape& x);

/// Returns the shape that the terms and the result of a Combine broadcast to.
Shape broadcastShape(const Combine& combine, const std::vector<TensorType>& tensors);

/// Whether the operation works in float64.
bool needsDouble(const Operation& operation, const std::vector<TensorType>& tensors);

}  // namespace mantissa
