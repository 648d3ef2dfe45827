#include "engine/project/losses.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "engine/model/modules.h"
#include "engine/numerics/policy.h"

namespace mantissa {
namespace {

/// The settings of the losses, in the groups that classes share.
struct LossFields {
    using enum FieldKind;
    static constexpr double kMaxAxis = 32, kMaxClass = 1 << 24;

    Fields common{choiceField("reduction", "sum_over_batch_size", "How the samples' losses become one.",
                              {"sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none", "auto"}),
                  {"name", Ignored},
                  {"dtype", Text, {}, "What Keras computes the loss in. If empty, float32."}};
    Fields axis{{"axis", Integer, -1, "The axis of the classes or features.", -kMaxAxis, kMaxAxis}};
    Fields logits = common + Fields{{"from_logits", Flag, false, "Whether the outputs are raw scores."}} + axis;
    Fields entropy =
        logits + Fields{{"label_smoothing", Real, 0.0, "The share of each target that is spread evenly.", 0, 1}};
    Fields ignored{{"ignore_class", Integer, {}, "A target that is left out, such as -1.", -kMaxClass, kMaxClass}};
    Fields gamma{{"gamma", Real, 2.0, "How much less the easy samples count.", 0}};
    Fields focal = Fields{{"alpha", Reals, 0.25, "The weight of every class, or of each.", 0}} + gamma;
    Fields balancing{{"apply_class_balancing", Flag, false, "Whether alpha is used."},
                     {"alpha", Real, 0.25, "The weight of class 1. Class 0 has the rest.", 0, 1}};
    Fields overlap =
        common + Fields{{"axis", Sizes, {}, "The axes to sum over. If empty, the whole batch.", -kMaxAxis, kMaxAxis}};
    Fields errorWeights{{"alpha", Real, 0.5, "The weight of false positives.", 0},
                        {"beta", Real, 0.5, "The weight of false negatives.", 0}};
    Fields delta{{"delta", Real, 1.0, "The error at which the loss turns linear.", 0}};
};

LossSpec makeLossSpec(LossKind kind) {
    static const LossFields all;
    using enum LossKind;
    switch (kind) {
        case SparseCategoricalCrossentropy: return {"SparseCategoricalCrossentropy", kind, all.entropy + all.ignored};
        case CategoricalCrossentropy: return {"CategoricalCrossentropy", kind, all.entropy};
        case BinaryCrossentropy: return {"BinaryCrossentropy", kind, all.entropy, "bce"};
        case MeanSquaredError: return {"MeanSquaredError", kind, all.common, "mse", "a squared error"};
        case MeanAbsoluteError: return {"MeanAbsoluteError", kind, all.common, "mae"};
        case Huber: return {"Huber", kind, all.common + all.delta};
        case LogCosh: return {"LogCosh", kind, all.common};
        case MeanAbsolutePercentageError: return {"MeanAbsolutePercentageError", kind, all.common, "mape"};
        case MeanSquaredLogarithmicError: return {"MeanSquaredLogarithmicError", kind, all.common, "msle"};
        case Poisson: return {"Poisson", kind, all.common};
        case CosineSimilarity: return {"CosineSimilarity", kind, all.common + all.axis};
        case SparseCategoricalFocalCrossentropy:
            return {"SparseCategoricalFocalCrossentropy", kind, all.logits + all.focal + all.ignored};
        case CategoricalFocalCrossentropy: return {"CategoricalFocalCrossentropy", kind, all.entropy + all.focal};
        case BinaryFocalCrossentropy: return {"BinaryFocalCrossentropy", kind, all.entropy + all.balancing + all.gamma};
        case KlDivergence: return {"KLDivergence", kind, all.common, "kld"};
        case Dice: return {"Dice", kind, all.overlap};
        case Tversky: return {"Tversky", kind, all.overlap + all.errorWeights};
        case Hinge: return {"Hinge", kind, all.common};
        case SquaredHinge: return {"SquaredHinge", kind, all.common};
        case CategoricalHinge: return {"CategoricalHinge", kind, all.common};
    }
    throw std::logic_error("not a LossKind");
}

Reduction reductionNamed(const std::string& name) {
    return name == "sum"                       ? Reduction::Sum
           : name == "none"                    ? Reduction::None
           : name == "mean_with_sample_weight" ? Reduction::WeightedMean
                                               : Reduction::Mean;
}

}  // namespace

const std::vector<LossSpec>& lossClasses() {
    static const std::vector<LossSpec> specs = [] {
        std::vector<LossSpec> all;
        std::ranges::transform(lossKinds(), std::back_inserter(all), makeLossSpec);
        return all;
    }();
    return specs;
}

const LossSpec& lossSpec(LossKind kind) {
    return lossClasses().at(static_cast<size_t>(kind));
}

LossFunction lossFunction(const ClassConfig& loss) {
    if (loss.className == kModelLossClass) return {.isModelsOwn = true};
    const LossSpec& spec = findClass(lossClasses(), "loss", loss.className);
    const Settings settings(spec.fields, loss.config);
    const auto has = [&](const char* key) {
        return std::ranges::count(spec.fields, key, &Field::key) > 0 && settings.has(key);
    };
    LossFunction function{.kind = spec.kind, .reduction = reductionNamed(settings.choice("reduction"))};
    if (has("from_logits")) function.fromLogits = settings.flag("from_logits");
    if (has("label_smoothing")) function.labelSmoothing = settings.real("label_smoothing");
    if (has("delta")) function.delta = settings.real("delta");
    if (has("alpha") && (!has("apply_class_balancing") || settings.flag("apply_class_balancing")))
        function.alpha = settings.reals("alpha");
    if (has("beta")) function.beta = settings.real("beta");
    if (has("gamma")) function.gamma = settings.real("gamma");
    if (has("ignore_class")) function.ignoreClass = settings.integer("ignore_class");
    if (has("axis")) function.axes = settings.sizes("axis");
    if (has("axis") && function.axes.empty()) refuse("axis is an empty list. Leave it out to sum over every axis.");
    if (has("dtype") && !settings.choice("dtype").empty())
        function.format = within("dtype", [&] { return Policy::parse(settings.choice("dtype")).compute; });
    return function;
}

LossFunction ownLossOf(const Graph& graph) {
    using enum LossKind;
    static const std::map<std::string, LossKind> kinds{{"cross_entropy_loss", SparseCategoricalCrossentropy},
                                                       {"nll_loss", SparseCategoricalCrossentropy},
                                                       {"binary_cross_entropy", BinaryCrossentropy},
                                                       {"binary_cross_entropy_with_logits", BinaryCrossentropy},
                                                       {"l1_loss", MeanAbsoluteError},
                                                       {"smooth_l1_loss", Huber},
                                                       {"huber_loss", Huber}};
    const std::string name = lastLossOperationOf(graph);
    LossFunction loss{.kind = kinds.contains(name) ? kinds.at(name) : MeanSquaredError, .isModelsOwn = true};
    loss.fromLogits = loss.isClassification() && name != "binary_cross_entropy";
    return loss;
}

}  // namespace mantissa
