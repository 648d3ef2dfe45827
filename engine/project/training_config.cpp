#include "engine/project/training_config.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

using enum FieldKind;

Fields commonOptimizerFields(double rate, const Value& decay) {
    return {{"learning_rate", Rate, rate, "The size of an update.", 0},
            {"weight_decay", Real, decay, "Each update shrinks the weights by this times the learning rate.", 0},
            {"name", Ignored},
            {"clipnorm", Real, nullptr, "The largest norm of each variable's gradient.", 0},
            {"global_clipnorm", Real, nullptr, "The largest norm of all the gradients together.", 0},
            {"clipvalue", Real, nullptr, "The largest magnitude of each element of a gradient.", 0},
            {"use_ema", Unsupported, false},
            {"ema_momentum", Ignored},
            {"ema_overwrite_frequency", Ignored},
            {"loss_scale_factor", Unsupported},
            {"gradient_accumulation_steps", Integer, nullptr, "Batches whose mean gradient makes one update.", 1}};
}

void readClipping(const Settings& settings, OptimizerRule& rule) {
    for (const auto& [key, clipping] : {std::pair{"clipnorm", Clipping::Norm},
                                        {"global_clipnorm", Clipping::GlobalNorm},
                                        {"clipvalue", Clipping::Value}}) {
        if (!settings.has(key) || settings.real(key) == 0) continue;
        if (rule.clipping != Clipping::None)
            refuse("the optimizer: only one of clipnorm, global_clipnorm and clipvalue may be set.");
        rule.clipping = clipping;
        rule.clipLimit = settings.real(key);
    }
}

}  // namespace

int64_t TrainingConfig::totalSteps(int64_t stepsPerEpoch) const {
    if (steps && !epochs) return *steps;
    const int64_t inEpochs = epochs.value_or(1) * stepsPerEpoch;
    return std::min(inEpochs, steps.value_or(inEpochs));
}

const std::vector<ClassSpec<OptimizerKind>>& optimizerClasses() {
    static const std::vector<ClassSpec<OptimizerKind>> optimizers = [] {
        const Field momentum{"momentum", Real, 0.0, "The share of the last update that is repeated.", 0, 1};
        const Field epsilon{"epsilon", Real, 1e-7, "Keeps the divisor away from zero.", 0};
        constexpr double kBelowOne = 1 - 1e-6;
        const Fields adam{{"beta_1", Real, 0.9, "The decay of the mean gradient.", 0, kBelowOne},
                          {"beta_2", Real, 0.999, "The decay of the mean squared gradient.", 0, kBelowOne},
                          epsilon,
                          {"amsgrad", Flag, false, "Whether the divisor may only grow."}};
        return std::vector<ClassSpec<OptimizerKind>>{
            {"SGD", OptimizerKind::Sgd,
             commonOptimizerFields(0.01, nullptr) +
                 Fields{momentum, {"nesterov", Flag, false, "Whether the momentum looks one update ahead."}}},
            {"Adam", OptimizerKind::Adam, commonOptimizerFields(0.001, nullptr) + adam},
            {"AdamW", OptimizerKind::AdamW, commonOptimizerFields(0.001, 0.004) + adam},
            {"RMSprop", OptimizerKind::RmsProp,
             commonOptimizerFields(0.001, nullptr) +
                 Fields{{"rho", Real, 0.9, "The decay of the mean squared gradient.", 0, 1},
                        momentum,
                        epsilon,
                        {"centered", Flag, false, "Whether the divisor is the variance."}}},
        };
    }();
    return optimizers;
}

const std::vector<ClassSpec<LossKind>>& lossClasses() {
    static const std::vector<ClassSpec<LossKind>> losses = [] {
        const Fields common{choiceField("reduction", "sum_over_batch_size", "How the samples' losses become one.",
                                        {"sum_over_batch_size", "mean", "auto"}),
                            {"name", Ignored},
                            {"dtype", Ignored}};
        const Fields entropy =
            common + Fields{{"from_logits", Flag, false, "Whether the outputs are raw scores."},
                            {"axis", Unsupported, -1},
                            {"label_smoothing", Real, 0.0, "The share of each target that is spread evenly.", 0, 1}};
        using enum LossKind;
        return std::vector<ClassSpec<LossKind>>{
            {"SparseCategoricalCrossentropy", SparseCategoricalCrossentropy,
             entropy + Fields{{"ignore_class", Unsupported}}},
            {"CategoricalCrossentropy", CategoricalCrossentropy, entropy},
            {"BinaryCrossentropy", BinaryCrossentropy, entropy, "bce"},
            {"MeanSquaredError", MeanSquaredError, common, "mse"},
            {"MeanAbsoluteError", MeanAbsoluteError, common, "mae"},
            {"Huber", Huber, common + Fields{{"delta", Real, 1.0, "The error at which the loss turns linear.", 0}}},
        };
    }();
    return losses;
}

const Fields& optimizerFields(const std::string& className) {
    return findClass(optimizerClasses(), "optimizer", className).fields;
}

Settings optimizerSettings(const Configured& optimizer) {
    const Fields& fields = optimizerFields(optimizer.className);
    return within("the optimizer", [&] { return Settings(fields, optimizer.config); });
}

OptimizerRule optimizerRule(const Configured& optimizer) {
    const Settings settings = optimizerSettings(optimizer);
    OptimizerRule rule{.kind = findClass(optimizerClasses(), "optimizer", optimizer.className).kind};
    readClipping(settings, rule);
    if (settings.has("gradient_accumulation_steps"))
        rule.batchesPerUpdate = settings.integer("gradient_accumulation_steps");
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
    const ClassSpec<LossKind>& entry = findClass(lossClasses(), "loss", loss.className);
    const Settings settings(entry.fields, loss.config);
    LossFunction function{.kind = entry.kind};
    if (function.isClassification()) {
        function.fromLogits = settings.flag("from_logits");
        function.labelSmoothing = settings.real("label_smoothing");
    }
    if (function.kind == LossKind::Huber) function.delta = settings.real("delta");
    return function;
}

Task makeTask(const Graph& graph, const TrainingConfig& training) {
    if (training.losses.empty()) {
        refuse("the model has no loss. Compile it in Keras before saving, or give the project's training a loss.");
    }
    Task task{graph, {}, optimizerRule(training.optimizer), static_cast<uint64_t>(training.seed), training.replicas};
    task.strategy = training.strategy;
    task.transport = training.transport;
    for (const OutputLoss& term : training.losses) {
        within(fmt::format("the loss on '{}'", term.output), [&] {
            if (std::ranges::count(graph.outputs, term.output, &Output::name) == 0)
                refuse("the model has no such output.");
            task.objectives.push_back({term.output, lossFunction(term.loss), term.weight});
        });
    }
    return task;
}

}  // namespace mantissa
