#include "engine/project/optimizers.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <stdexcept>

namespace mantissa {
namespace {

constexpr double kBelowOne = 1 - 1e-6;

Field orNull(Field field) {
    field.mayBeNull = true;
    return field;
}

Fields commonOptimizerFields(double rate, const Value& decay) {
    using enum FieldKind;
    return {{"learning_rate", Rate, rate, "The size of an update.", 0},
            {"weight_decay", Real, decay, "Each update shrinks the weights by this times the learning rate.", 0},
            {kDecayExclusionsKey, Texts, nullptr, "Patterns for the names of weights that do not decay, such as bias."},
            {"name", Ignored},
            {"clipnorm", Real, nullptr, "The largest norm of each variable's gradient.", 0},
            {"global_clipnorm", Real, nullptr, "The largest norm of all the gradients together.", 0},
            {"clipvalue", Real, nullptr, "The largest magnitude of each element of a gradient.", 0},
            {"use_ema", Flag, false, "Whether training ends with a moving average of the weights."},
            orNull({"ema_momentum", Real, 0.99, "The decay of that average.", 0, 1}),
            {"ema_overwrite_frequency", Integer, nullptr,
             "The average also replaces the weights once in this many updates.", 1},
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

Fields adamFields(const std::string& prefix = "") {
    return {{prefix + "beta_1", FieldKind::Real, 0.9, "The decay of the mean gradient.", 0, kBelowOne},
            {prefix + "beta_2", FieldKind::Real, 0.999, "The decay of the mean squared gradient.", 0, kBelowOne},
            optimizerEpsilonField()};
}

/// Returns the spec of an optimizer that has Adam's settings and its two moments.
OptimizerSpec adamLikeSpec(const char* className, OptimizerKind kind, const Value& weightDecay = nullptr) {
    return {.className = className,
            .kind = kind,
            .fields = commonOptimizerFields(0.001, weightDecay) + adamFields(),
            .read =
                [](const Settings& settings, OptimizerRule& rule) {
                    rule.beta1 = settings.real("beta_1");
                    rule.beta2 = settings.real("beta_2");
                    rule.epsilon = settings.real("epsilon");
                    if (rule.kind == OptimizerKind::Adam || rule.kind == OptimizerKind::AdamW)
                        rule.amsgrad = settings.flag("amsgrad");
                },
            .scalesWithWeights = kind == OptimizerKind::Lamb,
            .correctedBetas = {"beta_1", "beta_2"},
            .secondMoment = [](const OptimizerRule& rule) { return SecondMoment{1 - rule.beta2, rule.epsilon}; },
            .kerasInterleavedSlots = 2};
}

OptimizerSpec adamSpec(const char* className, OptimizerKind kind, const Value& weightDecay) {
    OptimizerSpec spec = adamLikeSpec(className, kind, weightDecay);
    spec.fields.push_back({"amsgrad", FieldKind::Flag, false, "Whether the divisor may only grow."});
    return spec;
}

OptimizerSpec adamaxSpec() {
    OptimizerSpec spec = adamLikeSpec("Adamax", OptimizerKind::Adamax);
    std::ranges::find(spec.fields, "beta_2", &Field::key)->help = "The decay of the largest gradient.";
    spec.correctedBetas = {"beta_1"};
    spec.secondMoment = nullptr;
    return spec;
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

OptimizerSpec adagradSpec() {
    return {.className = "Adagrad",
            .kind = OptimizerKind::Adagrad,
            .fields =
                commonOptimizerFields(0.001, nullptr) + Fields{{"initial_accumulator_value", FieldKind::Real, 0.1,
                                                                "What the sum of the squared gradients starts at.", 0},
                                                               optimizerEpsilonField()},
            .read =
                [](const Settings& settings, OptimizerRule& rule) {
                    rule.initialAccumulator = settings.real("initial_accumulator_value");
                    rule.epsilon = settings.real("epsilon");
                },
            .scalesWithGradient = true,
            .secondMoment =
                [](const OptimizerRule& rule) {
                    return SecondMoment{1, std::sqrt(rule.initialAccumulator + rule.epsilon)};
                }};
}

OptimizerSpec adadeltaSpec() {
    return {
        .className = "Adadelta",
        .kind = OptimizerKind::Adadelta,
        .fields = commonOptimizerFields(0.001, nullptr) +
                  Fields{{"rho", FieldKind::Real, 0.95, "The decay of the mean squared gradient and update.", 0, 1},
                         optimizerEpsilonField()},
        .read =
            [](const Settings& settings, OptimizerRule& rule) {
                rule.rho = settings.real("rho");
                rule.epsilon = settings.real("epsilon");
            },
        .scalesWithGradient = true,
        .secondMoment = [](const OptimizerRule& rule) { return SecondMoment{1 - rule.rho, std::sqrt(rule.epsilon)}; },
        .kerasInterleavedSlots = 2};
}

OptimizerSpec lionSpec() {
    return {.className = "Lion",
            .kind = OptimizerKind::Lion,
            .fields = commonOptimizerFields(0.001, nullptr) +
                      Fields{{"beta_1", FieldKind::Real, 0.9,
                              "The share of the mean gradient in an update's direction.", 0, 1},
                             {"beta_2", FieldKind::Real, 0.99, "The decay of the mean gradient.", 0, 1}},
            .read = [](const Settings& settings, OptimizerRule& rule) {
                rule.beta1 = settings.real("beta_1");
                rule.beta2 = settings.real("beta_2");
            }};
}

OptimizerSpec adafactorSpec() {
    using enum FieldKind;
    return {
        .className = "Adafactor",
        .kind = OptimizerKind::Adafactor,
        .fields =
            commonOptimizerFields(0.001, nullptr) +
            Fields{
                {"beta_2_decay", Real, -0.8, "The latest squared gradient's share is the step to this power.", -100, 0},
                {"epsilon_1", Real, 1e-30, "Is added to each squared gradient.", 0},
                {"epsilon_2", Real, 1e-3, "The least size of the weights that an update is scaled to.", 0},
                {"clip_threshold", Real, 1.0, "The largest root mean square of an update, before it is scaled.", 0},
                {"relative_step", Flag, true, "As in Keras, the rate is at most 1 / sqrt(step) with or without it."}},
        .read =
            [](const Settings& settings, OptimizerRule& rule) {
                rule.epsilon = settings.real("epsilon_1");
                rule.adafactor = {settings.real("beta_2_decay"), settings.real("epsilon_2"),
                                  settings.real("clip_threshold")};
            },
        .scalesWithWeights = true,
        .epsilonKey = "epsilon_1",
        .secondMoment = [](const OptimizerRule& rule) { return SecondMoment{1, std::sqrt(rule.epsilon)}; },
        .kerasInterleavedSlots = 3};
}

void readMuon(const Settings& settings, OptimizerRule& rule) {
    const auto orZero = [&](const char* key) { return settings.has(key) ? settings.real(key) : 0; };
    rule.beta1 = settings.real("adam_beta_1");
    rule.beta2 = settings.real("adam_beta_2");
    rule.epsilon = settings.real("epsilon");
    rule.adamRateRatio = settings.real("adam_lr_ratio");
    rule.nesterov = settings.flag("nesterov");
    rule.muon = {settings.real("momentum"), settings.real("muon_a"),      settings.real("muon_b"),
                 settings.real("muon_c"),   settings.integer("ns_steps"), settings.has("rms_rate"),
                 orZero("rms_rate"),        orZero("adam_weight_decay")};
}

OptimizerSpec muonSpec() {
    using enum FieldKind;
    constexpr double kMaxIterations = 100;
    OptimizerSpec spec = adamLikeSpec("Muon", OptimizerKind::Muon);
    spec.fields =
        commonOptimizerFields(0.001, 0.004) +
        Fields{
            {"momentum", Real, 0.95, "The decay of the sum of the gradients.", 0, 1},
            {"nesterov", Flag, true, "Whether the momentum looks one update ahead."},
            {"ns_steps", Integer, 5, "The Newton-Schulz iterations that orthogonalise an update.", 0, kMaxIterations},
            {"muon_a", Real, 3.4445, "An iteration's linear coefficient."},
            {"muon_b", Real, -4.775, "An iteration's cubic coefficient."},
            {"muon_c", Real, 2.0315, "An iteration's quintic coefficient."},
            orNull({"rms_rate", Real, 0.2, "An update is multiplied by this and by the root of its longer side.", 0}),
            {"exclude_layers", Texts, nullptr,
             "Patterns for the matrices that AdamW updates, as it does other weights."},
            {"exclude_embeddings", Flag, true, "Whether AdamW updates the embeddings."},
            {"adam_lr_ratio", Real, 1.0, "AdamW's learning rate, as a multiple of Muon's.", 0},
            orNull({"adam_weight_decay", Real, 0.004, "The weight decay of the weights that AdamW updates.", 0})} +
        adamFields("adam_");
    std::ranges::find(spec.fields, "weight_decay", &Field::key)->mayBeNull = true;
    spec.read = readMuon;
    spec.correctedBetas = {"adam_beta_1", "adam_beta_2"};
    return spec;
}

OptimizerSpec makeOptimizerSpec(OptimizerKind kind) {
    switch (kind) {
        case OptimizerKind::Sgd: return sgdSpec();
        case OptimizerKind::Adam: return adamSpec("Adam", kind, nullptr);
        case OptimizerKind::AdamW: return adamSpec("AdamW", kind, 0.004);
        case OptimizerKind::RmsProp: return rmsPropSpec();
        case OptimizerKind::Adamax: return adamaxSpec();
        case OptimizerKind::Nadam: return adamLikeSpec("Nadam", kind);
        case OptimizerKind::Adagrad: return adagradSpec();
        case OptimizerKind::Adadelta: return adadeltaSpec();
        case OptimizerKind::Lion: return lionSpec();
        case OptimizerKind::Adafactor: return adafactorSpec();
        case OptimizerKind::Lamb: return adamLikeSpec("Lamb", kind);
        case OptimizerKind::Muon: return muonSpec();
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

WeightAveraging readAveraging(const Settings& settings) {
    if (!settings.flag("use_ema")) return {};
    if (!settings.has("ema_momentum")) refuse("the optimizer: use_ema needs an ema_momentum from 0 to 1.");
    return {true, settings.real("ema_momentum"),
            settings.has("ema_overwrite_frequency") ? settings.integer("ema_overwrite_frequency") : 0};
}

std::vector<NamePattern> readPatterns(const Settings& settings, const std::string& key) {
    constexpr size_t kMaxPatterns = 1000;
    const std::vector<std::string> texts = settings.texts(key);
    return within("the optimizer's " + key, [&] {
        if (texts.size() > kMaxPatterns) refuse("it has more than the limit of {} patterns.", kMaxPatterns);
        return std::vector<NamePattern>(texts.begin(), texts.end());
    });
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
    rule.averaging = readAveraging(settings);
    optimizerSpec(rule.kind).read(settings, rule);
    return rule;
}

OptimizerExclusions optimizerExclusions(const ClassConfig& optimizer) {
    const Settings settings = optimizerSettings(optimizer);
    if (optimizerRule(optimizer).kind != OptimizerKind::Muon) return {readPatterns(settings, kDecayExclusionsKey)};
    return {readPatterns(settings, kDecayExclusionsKey), readPatterns(settings, "exclude_layers"),
            settings.flag("exclude_embeddings")};
}

}  // namespace mantissa
