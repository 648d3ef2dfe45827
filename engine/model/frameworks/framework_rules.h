#pragma once

// A framework is a table of rules that lowering, planning and training consult. No layer and no back end asks which
// framework it runs under.

#include <map>
#include <set>
#include <string>

#include "engine/numerics/loss_scaler.h"
#include "engine/numerics/policy.h"
#include "engine/ops/expression.h"

namespace mantissa {

/// The exceptions that a framework makes for one layer class.
struct LayerRule {
    bool castsInputs = true;
    /// Whether the layer reads its variables in its compute format even when the global policy is a mixed one.
    bool castsVariablesInMixedModel = true;
};

/// The lists of torch.autocast. An operation that is on neither computes in the promoted format of its operands.
enum class Autocast {
    Narrow,
    Float32,
    Float16,  // Even under bfloat16.
};

inline Format formatUnder(Autocast rule, const Policy& policy) {
    if (rule == Autocast::Float32) return accumulatorFor(policy.variable);
    return rule == Autocast::Float16 && policy.compute == kBfloat16 ? kFloat16 : policy.compute;
}

struct AutocastRules {
    std::map<std::string, Autocast> operations;  // By ATen's name.
    std::map<std::string, Autocast> layers;      // By the class of a layer that is not a Module.
    std::set<std::string> float32Activations;
};

/// Where layers cast, and what they store.
struct CastRules {
    std::map<std::string, LayerRule> layers{};  // By class name.
    /// Whether ids that arrive as floats are spared the casts of the layers between them and their embedding.
    bool keepsFloatIdsExact = true;
    /// Whether a wrapper, such as TimeDistributed, casts even the inputs that its inner layer would not.
    bool wrappersCastInputs = false;
    /// Whether the policy _infer takes the promoted format of all the inputs, and not just that of the first.
    bool promotesInputs = false;
    /// Whether GetItem, Sum, Clip and Absolute leave integers as they are, as the other primitives always do.
    bool arithmeticKeepsIntegers = false;
    /// Whether a layer's constants and intermediate values are in its compute format, and not in float32.
    bool narrowsIntermediates = false;
    /// If not empty, only these classes have float8 operands, and scale them by a history of earlier steps. Any other
    /// layer computes in the policy that the float8 one is built on.
    std::set<std::string> delayedFloat8Layers{};
    /// If not null, a mixed policy casts the operands of these operations, and not the inputs of each layer.
    const AutocastRules* autocast = nullptr;
};

/// The formulas on which frameworks differ by more than their rounding. Each computes in the type of x.
struct Formulas {
    /// Returns x divided by its L2 norm over the axes. `epsilon` is the least norm that Keras divides by.
    Expr (*l2Normalize)(const Expr& x, const std::vector<size_t>& axes, double epsilon);
    /// Returns (x - mean) / sqrt(variance), or its inverse, for x [rows, features] and statistics [features].
    Expr (*standardize)(const Expr& x, const Expr& mean, const Expr& variance, bool inverts);
    /// Averages x [batch, 1, steps, features] over the steps that the mask [batch, steps] leaves.
    Expr (*maskedMean)(const Expr& x, const Expr& mask);
    /// Returns the score that a softmax is given for a masked choice.
    double (*maskedScore)(Format format);
    /// Whether a batch of products without a recipe, as in Dot, is summed in float64.
    bool sumsDotProductsInDouble = false;
    /// Whether attention over an input with several axes of steps is one fused operation, as it is over a sequence.
    bool fusesAttentionOfAnyRank = false;
};

/// How the backward pass is derived.
struct GradientRules {
    /// Whether each step of a gradient's formula is rounded to the gradient's format, and not just the last.
    bool roundsEachStep = false;
    /// Whether the slopes of sigmoid, tanh and exp come from their rounded outputs, and so are 0 once those saturate.
    bool slopeFromOutput = false;
    /// Whether the operands that tie in a maximum or a minimum share its gradient. Otherwise the first has it all.
    bool tiesShareGradient = false;
    /// Whether the formulas are ATen's and not JAX's. Those of sigmoid, tanh and an embedding are then one step each.
    bool followsAten = false;
};

struct Regularizer;

/// How the losses are computed.
struct LossRules {
    /// Whether a cross-entropy after a softmax or a sigmoid is computed from the logits, and not from the rounded
    /// probabilities.
    bool looksThroughToLogits = true;
    /// If not null, this computes a regularizer's loss on a narrow tensor, in that tensor's format.
    Expr (*narrowPenalty)(const Expr& x, const Regularizer& regularizer) = nullptr;
    /// Whether an attention layer's activity regularizer also acts on each of its projections.
    bool regularizesSublayers = false;
    /// Whether a loss computes in its own dtype, and not in the wider of its output's format and float32.
    bool computesInOwnDtype = false;
    /// Whether masked steps, and classes whose target is 0, are multiplied by 0, which turns an infinity into NaN.
    bool multipliesByZero = false;
    /// Whether a validation loss weights each batch by its rows, and not by the steps that its mask leaves.
    bool averagesBatchesByRows = false;
};

/// How the optimizer computes.
struct UpdateRules {
    /// Whether a narrow variable's update has its constants, its steps and its state in the variable's format.
    bool inVariableFormat = false;
    /// Whether centred RMSprop's variance is kept from going below zero, where its root is NaN.
    bool clampsVariance = true;
    /// Whether the norm that clips a gradient is computed in the gradient's format, and not in float64.
    bool normsOverflow = false;
    /// Whether training goes on when a sum of squared gradients overflows, if that only brings its weight to a stop.
    bool goesOnWithInfiniteSlots = false;
    /// Whether, under gradient accumulation, a learning rate schedule moves on with each batch and not each update.
    bool schedulesCountBatches = false;
    /// The back end, if any, on which Adam rounds its betas to the format of the model's first variable, for all the
    /// variables. A run does not copy that, and reports it.
    const char* adamFollowsFirstVariableOn = nullptr;
    /// Likewise, the back end on which Nadam's bias correction stays as it began, under a dynamic loss scale.
    const char* nadamStallsUnderScalingOn = nullptr;
    /// See OptimizerRule::followsTorch. The weight decay of SGD and of Adam is then added to the gradient.
    bool followsTorch = false;
};

struct FrameworkRules {
    CastRules casts;
    Formulas formulas;
    /// If not null, this emits the steps in which the framework computes one forward operation, and returns true. It
    /// returns false for an operation that can stay as it is. With `showsSteps` it leaves none of them inside a fused
    /// operation, so that a probe can measure them.
    bool (*decompose)(Program& program, const Operation& operation, bool showsSteps) = nullptr;
    /// As decompose(), but applied after the backward pass has been derived, for an operation that has a gradient rule
    /// of its own.
    bool (*decomposeValue)(Program& program, const Operation& operation, bool showsSteps) = nullptr;
    /// Whether the loss scale mode `auto` is dynamic, given the global policy and those that the layers end up with.
    bool (*scalesByDefault)(const Policy& global, const LayerPolicies& layers);
    SkipRules skips{};
    UpdateRules updates{};
    GradientRules gradients{};
    LossRules losses{};

    LayerRule ruleFor(const std::string& className) const {
        const auto found = casts.layers.find(className);
        return found == casts.layers.end() ? LayerRule{} : found->second;
    }
};

const FrameworkRules& idealRules();
const FrameworkRules& kerasRules();
const FrameworkRules& pyTorchRules();

inline const FrameworkRules& rulesOf(Framework framework) {
    switch (framework) {
        case Framework::Ideal: break;
        case Framework::Keras: return kerasRules();
        case Framework::PyTorch: return pyTorchRules();
    }
    return idealRules();
}

/// Whether the model's own policy is mixed_float16, or another mixed one of narrow range. Keras's compile() then adds a
/// LossScaleOptimizer, and PyTorch's users add a GradScaler.
inline bool isLikeMixedFloat16(const Policy& global, const LayerPolicies& /*layers*/) {
    return global.variable != global.compute && !global.hasRecipe(RecipeName::Float8) && hasNarrowRange({{"", global}});
}

inline bool scalesByDefault(const Policies& policies, const LayerPolicies& layers) {
    return rulesOf(policies.framework).scalesByDefault(policies.global, layers);
}

}  // namespace mantissa
