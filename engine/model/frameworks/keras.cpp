// The rules of the framework `keras`, as read from the source of Keras 3.16. Where its back ends differ, the rule is
// that of the narrowest. docs/reference/frameworks.md lists them all.

#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/frameworks/keras_operations.h"
#include "engine/ops/array_functions.h"
#include "engine/ops/math/regularizer.h"

namespace mantissa {
namespace {

using enum PointwiseFunction;

/// keras.ops.normalize. In float16 a sum of squares past 65,504 gives zeros, and epsilon² is 0.
Expr l2NormalizeInSteps(const Expr& x, const std::vector<size_t>& axes, double epsilon) {
    const Expr squareSum = sum((x * x).labelled({"the square of its input"}), axes).labelled({"its sum of squares"});
    return x * apply(Rsqrt, apply(Maximum, squareSum, epsilon * epsilon)).labelled({"the reciprocal of its norm"});
}

/// Normalization casts its statistics, so a variance past the format's range zeroes its feature. They are
/// constants, and XLA multiplies by a constant's reciprocal, which in float16 is infinite for a variance of 0.
Expr standardizeInSteps(const Expr& x, const Expr& mean, const Expr& variance, bool inverts) {
    constexpr double kEpsilon = 1e-7;
    const Expr centre = mean.castLike(x.resultType({})).labelled({"its mean"}),
               spread = variance.castLike(x.resultType({})).labelled({"its variance"});
    const Expr deviation = apply(Maximum, apply(Sqrt, spread), kEpsilon);
    if (inverts) return centre + x * deviation;
    const Expr reciprocal = (1 / deviation).labelled({"the reciprocal of its deviation (on JAX)"});
    return (x - centre) * reciprocal;
}

/// A row whose steps are all masked gives 0 / 0.
Expr maskedMeanInSteps(const Expr& x, const Expr& mask) {
    const Expr kept = mask.view({x.shape()[0], 1, x.shape()[2], 1});
    const Expr total = sum(where(kept, x, 0), {2}).labelled({"its sum over the steps"});
    return total / sum(kept.castLike(x.resultType({})), {2});
}

Expr penaltyInSteps(const Expr& x, const Regularizer& regularizer) {
    const auto term = [&](double factor, const Expr& values) {
        return factor * sum(values, allAxes(values)).labelled({"the sum in its regularizer"});
    };
    if (regularizer.l1 == 0) return term(regularizer.l2, (x * x).labelled({"a square in its regularizer"}));
    const Expr first = term(regularizer.l1, apply(Abs, x));
    return regularizer.l2 == 0 ? first
                               : first + term(regularizer.l2, (x * x).labelled({"a square in its regularizer"}));
}

}  // namespace

const FrameworkRules& kerasRules() {
    static const FrameworkRules rules{
        .casts = {.layers = {{"LayerNormalization", {.castsInputs = false}},
                             {"GroupNormalization", {.castsInputs = false}},
                             {"ReversibleEmbedding", {.castsInputs = false, .castsVariablesInMixedModel = false}},
                             {"Embedding", {.castsVariablesInMixedModel = false}}},
                  .keepsFloatIdsExact = false,
                  .wrappersCastInputs = true,
                  .promotesInputs = true,
                  .arithmeticKeepsIntegers = true,
                  .narrowsIntermediates = true,
                  .delayedFloat8Layers = {"Dense", "EinsumDense", "MultiHeadAttention", "GroupedQueryAttention"}},
        .formulas = {.l2Normalize = l2NormalizeInSteps,
                     .standardize = standardizeInSteps,
                     .maskedMean = maskedMeanInSteps,
                     .maskedScore =
                         [](Format format) { return format == kFloat16 ? -3e4 : -std::min(1e9, format.largest()); }},
        .decompose = decomposeAsKeras,
        .decomposeValue = decomposeValueAsKeras,
        .scalesByDefault = isLikeMixedFloat16,
        .skips = {.skipsUnderFixedScale = false, .boundsScale = false, .movesStatistics = true},
        .updates = {.inVariableFormat = true,
                    .clampsVariance = false,
                    .normsOverflow = true,
                    .goesOnWithInfiniteSlots = true,
                    .schedulesCountBatches = true,
                    .adamFollowsFirstVariableOn = "PyTorch",
                    .nadamStallsUnderScalingOn = "JAX"},
        .gradients = {.roundsEachStep = true, .slopeFromOutput = true, .tiesShareGradient = true},
        // Only TensorFlow finds the logits behind a softmax or a sigmoid.
        .losses = {.looksThroughToLogits = false,
                   .narrowPenalty = penaltyInSteps,
                   .regularizesSublayers = true,
                   .computesInOwnDtype = true,
                   .multipliesByZero = true,
                   .averagesBatchesByRows = true}};
    return rules;
}

}  // namespace mantissa
