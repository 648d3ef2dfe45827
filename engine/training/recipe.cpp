#include "engine/training/recipe.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

using enum FieldKind;

template <class Kind>
struct Entry {
    std::vector<std::string> names;  // Keras's class name first.
    Kind kind;
    Fields fields;
};

template <class Kind>
const Entry<Kind>& findEntry(const std::vector<Entry<Kind>>& entries, const char* subject, const std::string& name) {
    std::vector<std::string> known;
    for (const Entry<Kind>& entry : entries) {
        if (std::ranges::any_of(entry.names, [&](const std::string& own) { return sameName(own, name); })) return entry;
        known.push_back(entry.names.front());
    }
    refuse("unsupported ", subject, " '", name, "'. Use one of: ", joined(known), ".");
}

Fields commonOptimizerFields(double rate, const Value& decay) {
    return {{"learning_rate", Real, rate, "The size of an update.", 0},
            {"weight_decay", Real, decay, "Each update shrinks the weights by this times the learning rate.", 0},
            {"name", Ignored},
            {"clipnorm", Unsupported},
            {"global_clipnorm", Unsupported},
            {"clipvalue", Unsupported},
            {"use_ema", Unsupported, false},
            {"ema_momentum", Ignored},
            {"ema_overwrite_frequency", Ignored},
            {"loss_scale_factor", Unsupported},
            {"gradient_accumulation_steps", Unsupported}};
}

const Entry<OptimizerKind>& findOptimizer(const std::string& name) {
    static const std::vector<Entry<OptimizerKind>> optimizers = [] {
        const Field momentum{"momentum", Real, 0.0, "The share of the last update that is repeated.", 0, 1};
        const Field epsilon{"epsilon", Real, 1e-7, "Keeps the divisor away from zero.", 0};
        constexpr double kBelowOne = 1 - 1e-6;
        const Fields adam{{"beta_1", Real, 0.9, "The decay of the mean gradient.", 0, kBelowOne},
                          {"beta_2", Real, 0.999, "The decay of the mean squared gradient.", 0, kBelowOne},
                          epsilon,
                          {"amsgrad", Flag, false, "Whether the divisor may only grow."}};
        return std::vector<Entry<OptimizerKind>>{
            {{"SGD"},
             OptimizerKind::Sgd,
             commonOptimizerFields(0.01, nullptr) +
                 Fields{momentum, {"nesterov", Flag, false, "Whether the momentum looks one update ahead."}}},
            {{"Adam"}, OptimizerKind::Adam, commonOptimizerFields(0.001, nullptr) + adam},
            {{"AdamW"}, OptimizerKind::AdamW, commonOptimizerFields(0.001, 0.004) + adam},
            {{"RMSprop"},
             OptimizerKind::RmsProp,
             commonOptimizerFields(0.001, nullptr) +
                 Fields{{"rho", Real, 0.9, "The decay of the mean squared gradient.", 0, 1},
                        momentum,
                        epsilon,
                        {"centered", Flag, false, "Whether the divisor is the variance."}}},
        };
    }();
    return findEntry(optimizers, "optimizer", name);
}

const Entry<LossKind>& findLoss(const std::string& name) {
    static const std::vector<Entry<LossKind>> losses = [] {
        const Fields common{choiceField("reduction", "sum_over_batch_size", "How the samples' losses become one.",
                                        {"sum_over_batch_size", "mean", "auto"}),
                            {"name", Ignored},
                            {"dtype", Ignored}};
        const Fields entropy =
            common + Fields{{"from_logits", Flag, false, "Whether the outputs are raw scores."},
                            {"axis", Unsupported, -1},
                            {"label_smoothing", Real, 0.0, "The share of each target that is spread evenly.", 0, 1}};
        using enum LossKind;
        return std::vector<Entry<LossKind>>{
            {{"SparseCategoricalCrossentropy"},
             SparseCategoricalCrossentropy,
             entropy + Fields{{"ignore_class", Unsupported}}},
            {{"CategoricalCrossentropy"}, CategoricalCrossentropy, entropy},
            {{"BinaryCrossentropy", "bce"}, BinaryCrossentropy, entropy},
            {{"MeanSquaredError", "mse"}, MeanSquaredError, common},
            {{"MeanAbsoluteError", "mae"}, MeanAbsoluteError, common},
            {{"Huber"}, Huber, common + Fields{{"delta", Real, 1.0, "The error at which the loss turns linear.", 0}}},
        };
    }();
    return findEntry(losses, "loss", name);
}

Settings optimizerSettings(const Configured& optimizer) {
    const Fields& fields = optimizerFields(optimizer.className);
    return within("the optimizer", [&] { return Settings(fields, optimizer.config); });
}

}  // namespace

int64_t Recipe::totalSteps(int64_t stepsPerEpoch) const {
    if (steps && !epochs) return *steps;
    const int64_t inEpochs = epochs.value_or(1) * stepsPerEpoch;
    return std::min(inEpochs, steps.value_or(inEpochs));
}

LearningRate::LearningRate(const Recipe& recipe, int64_t stepsPerEpoch)
    : base_(optimizerSettings(recipe.optimizer).real("learning_rate")) {
    for (const RateChange& change : recipe.rateChanges) {
        factors_[std::llround(change.afterEpochs * static_cast<double>(stepsPerEpoch))] = change.factor;
    }
}

double LearningRate::at(int64_t iteration) const {
    const auto next = factors_.upper_bound(iteration);
    return next == factors_.begin() ? base_ : base_ * std::prev(next)->second;
}

const Fields& optimizerFields(const std::string& className) {
    return findOptimizer(className).fields;
}

OptimizerRule optimizerRule(const Configured& optimizer) {
    const Settings settings = optimizerSettings(optimizer);
    OptimizerRule rule{.kind = findOptimizer(optimizer.className).kind};
    if (settings.has("weight_decay")) rule.weightDecay = settings.real("weight_decay");
    if (rule.kind != OptimizerKind::Sgd) rule.epsilon = settings.real("epsilon");
    if (rule.isAdam()) {
        rule.beta1 = settings.real("beta_1");
        rule.beta2 = settings.real("beta_2");
        rule.amsgrad = settings.flag("amsgrad");
        return rule;
    }
    rule.momentum = settings.real("momentum");
    if (rule.kind == OptimizerKind::Sgd) {
        rule.nesterov = settings.flag("nesterov");
    } else {
        rule.rho = settings.real("rho");
        rule.centered = settings.flag("centered");
    }
    return rule;
}

LossFunction lossFunction(const Configured& loss) {
    const Entry<LossKind>& entry = findLoss(loss.className);
    const Settings settings(entry.fields, loss.config);
    LossFunction function{.kind = entry.kind};
    if (function.isClassification()) {
        function.fromLogits = settings.flag("from_logits");
        function.labelSmoothing = settings.real("label_smoothing");
    }
    if (function.kind == LossKind::Huber) function.delta = settings.real("delta");
    return function;
}

Task makeTask(const Graph& graph, const Recipe& recipe) {
    if (recipe.losses.empty()) {
        refuse("the model has no loss. Compile it in Keras before saving, or give the project's training a loss.");
    }
    Task task{graph, {}, optimizerRule(recipe.optimizer), static_cast<uint64_t>(recipe.seed)};
    for (const OutputLoss& term : recipe.losses) {
        within(text("the loss on '", term.output, "'"), [&] {
            if (std::ranges::count(graph.outputs, term.output, &Output::name) == 0)
                refuse("the model has no such output.");
            task.objectives.push_back({term.output, lossFunction(term.loss), term.weight});
        });
    }
    return task;
}

}  // namespace mantissa
