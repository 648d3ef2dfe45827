#pragma once

// The losses and their settings. To add one, give it a LossKind, a row in loss_function.cpp and a formula in
// loss_formulas.cpp, and describe its settings in engine/project/losses.cpp.

#include <optional>
#include <vector>

#include "engine/numerics/format.h"
#include "engine/ops/math/loss.h"
#include "engine/ops/shape.h"

namespace mantissa {

enum class LossKind {
    SparseCategoricalCrossentropy,
    CategoricalCrossentropy,
    BinaryCrossentropy,
    MeanSquaredError,
    MeanAbsoluteError,
    Huber,
    LogCosh,
    MeanAbsolutePercentageError,
    MeanSquaredLogarithmicError,
    Poisson,
    CosineSimilarity,
    SparseCategoricalFocalCrossentropy,
    CategoricalFocalCrossentropy,
    BinaryFocalCrossentropy,
    KlDivergence,
    Dice,
    Tversky,
    Hinge,
    SquaredHinge,
    CategoricalHinge,
};

/// Returns every LossKind, in order.
std::vector<LossKind> lossKinds();

/// What a loss compares predictions with. This decides the targets' shape, the metrics and how data is matched.
enum class LossTarget {
    ClassIndex,         // One integer for each row.
    ClassDistribution,  // A probability for each class, as in a one-hot row.
    Binary,             // An independent yes or no for each element.
    Real,               // Regression.
};

/// How the weighted losses of a batch become one number.
enum class Reduction {
    Mean,          // Their sum, over the number that a mask leaves.
    WeightedMean,  // Their sum, over the sum of the weights that a mask leaves.
    Sum,
    None,  // As on TensorFlow: the sum is differentiated, and the mean of all, masked or not, is reported.
};

/// A loss and its hyperparameters.
struct LossFunction {
    LossKind kind = LossKind::MeanSquaredError;
    bool fromLogits = false;
    double labelSmoothing = 0;
    double delta = 1;  // Huber's.
    /// A focal loss's weight, which may be one for each class, or Tversky's weight of false positives. Empty for none.
    std::vector<double> alpha{};
    double beta = 0.5;  // Tversky's weight of false negatives.
    double gamma = 2;   // A focal loss's exponent.
    std::optional<int64_t> ignoreClass{};
    /// The axes that the formula reduces. Empty means the last, or for an overlap loss all.
    std::vector<int64_t> axes{};
    Reduction reduction = Reduction::Mean;
    /// The loss's own dtype, for a framework whose losses have one.
    Format format = kFloat32;
    /// Whether the output is the loss itself, which the model computes from its inputs. The kind then says only what
    /// that loss compares, for the metrics.
    bool isModelsOwn = false;

    LossTarget target() const;
    bool isSparse() const { return target() == LossTarget::ClassIndex; }
    bool isCategorical() const { return isSparse() || target() == LossTarget::ClassDistribution; }
    bool isBinary() const { return target() == LossTarget::Binary; }
    bool isClassification() const { return target() != LossTarget::Real; }
    /// Whether the loss reads `fromLogits`. Only then may the planner give it the logits in place of probabilities.
    bool acceptsLogits() const;
    /// Whether a negative prediction is outside the loss's domain, as when the loss takes its logarithm.
    bool needsPositivePredictions() const;
    /// Whether it is a hinge loss, whose predictions are scores that stand for no probability.
    bool takesMargins() const;
    /// Whether it is Dice or Tversky, which are ratios of sums over any axes, the batch axis included.
    bool measuresOverlap() const { return kind == LossKind::Dice || kind == LossKind::Tversky; }
    /// The prediction above which a binary loss's answer is yes.
    double threshold() const { return fromLogits || takesMargins() ? 0 : 0.5; }

    /// Whether one Loss operation can compute it, if it has no sample weights.
    bool canBeFused() const;
    /// Returns the formula of that operation, or else one that has the same metrics.
    FusedLoss fused() const;

    /// Returns the axes that it reduces in an output of this rank, from 0 and in order. Throws InputError.
    std::vector<size_t> reducedAxes(size_t rank) const;

    bool operator==(const LossFunction&) const = default;
};

/// Returns the shape of the targets that `loss` compares with an output of this shape. Throws InputError.
Shape targetShape(const LossFunction& loss, const Shape& output);
/// Returns the shape of the losses that are weighted and reduced: the batch axis, and those that the formula leaves.
/// Sample weights cover one or more of its leading axes. Throws InputError.
Shape sampleShape(const LossFunction& loss, const Shape& output);

}  // namespace mantissa
