#include "engine/project/optimizers.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <stdexcept>

namespace mantissa {
namespace {

Fields commonOptimizerFields(double rate, const Value& decay) {
    using enum FieldKind;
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

Field momentumField() {
    return {"momentum", FieldKind::Real, 0.0, "The share of the last update that is repeated.", 0, 1};
}

Field optimizerEpsilonField() {
    return {"epsilon", FieldKind::Real, 1e-7, "Keeps the divisor away from zero.", 0};
}

OptimizerSpec sgdSpec() {
    return {.className = "SGD",
            .kind = OptimizerKind::Sgd,
            .fields = commonOptimizerFields(0.01, nullptr) +
                      Fields{momentumField(),
                             {"nesterov", FieldKind::Flag, false, "Whether the momentum looks one update ahead."}},
            .read =
                [](const Settings& settings, OptimizerRule& rule) {
                    rule.momentum = settings.real("momentum");
                    rule.nesterov = settings.flag("nesterov");
                },
            .scalesWithGradient = true,
            .keras2SavesUnusedSlot = true};
}

OptimizerSpec adamSpec(const char* className, OptimizerKind kind, const Value& weightDecay) {
    using enum FieldKind;
    constexpr double kBelowOne = 1 - 1e-6;
    return {.className = className,
            .kind = kind,
            .fields = commonOptimizerFields(0.001, weightDecay) +
                      Fields{{"beta_1", Real, 0.9, "The decay of the mean gradient.", 0, kBelowOne},
                             {"beta_2", Real, 0.999, "The decay of the mean squared gradient.", 0, kBelowOne},
                             optimizerEpsilonField(),
                             {"amsgrad", Flag, false, "Whether the divisor may only grow."}},
            .read =
                [](const Settings& settings, OptimizerRule& rule) {
                    rule.beta1 = settings.real("beta_1");
                    rule.beta2 = settings.real("beta_2");
                    rule.epsilon = settings.real("epsilon");
                    rule.amsgrad = settings.flag("amsgrad");
                },
            .secondMoment = [](const OptimizerRule& rule) { return SecondMoment{1 - rule.beta2, rule.epsilon}; },
            .kerasInterleavedSlots = 2};
}

OptimizerSpec rmsPropSpec() {
    using enum FieldKind;
    return {
        .className = "RMSprop",
        .kind = OptimizerKind::RmsProp,
        .fields = commonOptimizerFields(0.001, nullptr) +
                  Fields{{"rho", Real, 0.9, "The decay of the mean squared gradient.", 0, 1},
                         momentumField(),
                         optimizerEpsilonField(),
                         {"centered", Flag, false, "Whether the divisor is the variance."}},
        .read =
            [](const Settings& settings, OptimizerRule& rule) {
                rule.rho = settings.real("rho");
                rule.momentum = settings.real("momentum");
                rule.epsilon = settings.real("epsilon");
                rule.centered = settings.flag("centered");
            },
        .secondMoment = [](const OptimizerRule& rule) { return SecondMoment{1 - rule.rho, std::sqrt(rule.epsilon)}; }};
}

OptimizerSpec makeOptimizerSpec(OptimizerKind kind) {
    switch (kind) {
        case OptimizerKind::Sgd: return sgdSpec();
        case OptimizerKind::Adam: return adamSpec("Adam", kind, nullptr);
        case OptimizerKind::AdamW: return adamSpec("AdamW", kind, 0.004);
        case OptimizerKind::RmsProp: return rmsPropSpec();
    }
    throw std::logic_error("not an OptimizerKind");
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

const std::vector<OptimizerSpec>& optimizerClasses() {
    static const std::vector<OptimizerSpec> specs = [] {
        std::vector<OptimizerSpec> all;
        std::ranges::transform(optimizerKinds(), std::back_inserter(all), makeOptimizerSpec);
        return all;
    }();
    return specs;
}

const OptimizerSpec& optimizerSpec(OptimizerKind kind) {
    return optimizerClasses().at(static_cast<size_t>(kind));
}

const Fields& optimizerFields(const std::string& className) {
    return findClass(optimizerClasses(), "optimizer", className).fields;
}

Settings optimizerSettings(const ClassConfig& optimizer) {
    const Fields& fields = optimizerFields(optimizer.className);
    return within("the optimizer", [&] { return Settings(fields, optimizer.config); });
}

OptimizerRule optimizerRule(const ClassConfig& optimizer) {
    const Settings settings = optimizerSettings(optimizer);
    OptimizerRule rule{.kind = findClass(optimizerClasses(), "optimizer", optimizer.className).kind};
    readClipping(settings, rule);
    if (settings.has("gradient_accumulation_steps"))
        rule.batchesPerUpdate = settings.integer("gradient_accumulation_steps");
    if (settings.has("weight_decay")) rule.weightDecay = settings.real("weight_decay");
    optimizerSpec(rule.kind).read(settings, rule);
    return rule;
}

}  // namespace mantissa
