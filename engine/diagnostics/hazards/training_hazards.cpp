#include <algorithm>
#include <set>

#include "engine/diagnostics/findings.h"
#include "engine/diagnostics/hazards/hazard_finders.h"
#include "engine/diagnostics/optimizer_risks.h"
#include "engine/model/catalogue.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/model/initializers.h"
#include "engine/ops/instruction.h"
#include "engine/training/learning_rate.h"

namespace mantissa::hazards {
namespace {

/// Adam and RMSprop move a weight by about the learning rate, whatever its gradient. For SGD, this gradient is assumed.
constexpr double kTypicalGradient = 0.01;

std::string brief(double value) {
    return fmt::format("{:.2g}", value);
}

void findMissingScale(const HazardContext& context, std::vector<Hazard>& found) {
    std::optional<Format> narrowest;
    for (const auto& [layer, policy] : context.model.policies) {
        const Format format = policy.gradientFormat();
        if (format.exponentBits < narrowest.value_or(kFloat32).exponentBits) narrowest = format;
    }
    const LossScaler scaler(context.variant.lossScale, context.model.scalesByDefault);
    if (!narrowest || scaler.mode() == LossScaleMode::Dynamic || scaler.scale() > 1) return;
    found.push_back({HazardKind::NoLossScaling,
                     true,
                     {},
                     fmt::format("Gradients are in {} without loss scaling, so those below {} become zero, and their "
                                 "weights stop learning.{}",
                                 narrowest->name(), brief(narrowest->smallestSubnormal() / 2),
                                 context.variant.lossScale.mode == LossScaleMode::Auto
                                     ? " The mode auto scales only if the model's own policy is mixed_float16."
                                     : ""),
                     "Scale the loss dynamically",
                     [](const FixableSettings& it) {
                         // The other settings stay, as a fix may have lowered the initial scale.
                         LossScaleSettings& settings = it.variant.lossScale;
                         if (settings.mode == LossScaleMode::Fixed) settings = {};
                         settings.mode = LossScaleMode::Dynamic;
                     }});
}

/// Returns the root mean square of a variable's initial values, from a sample or from Glorot's rule.
double typicalMagnitude(const Variable& variable, const Weights& weights) {
    constexpr int64_t kSample = 256;
    const Shape& shape = variable.type.shape;
    const auto given = weights.find(variable.name);
    if (given == weights.end() && shape.size() > 1) {
        const int64_t fans = elementCount(shape, 0, shape.size() - 2) * (shape.back() + shape[shape.size() - 2]);
        return std::sqrt(2 / static_cast<double>(fans));
    }
    const ValueRange range =
        given != weights.end()
            ? rangeOf(given->second, 0, 1 + given->second.size() / kSample)
            : rangeOf(initialValues(variable.initializer, {std::min(variable.type.size(), kSample)}, RandomKey()));
    return std::hypot(range.mean, range.deviation);
}

double highestRate(const TrainingConfig& training) {
    const LearningRate rate({.optimizer = training.optimizer}, 1);
    double highest = rate.at(0);
    for (int64_t update = 1; update < kMaxElements; update += 1 + update / 4)
        highest = std::max(highest, rate.at(update));
    return highest;
}

bool roundsUpdateOf(const Variable& variable, const HazardContext& context) {
    return variable.trainable && updatesInOwnFormat(variable.type.format, context.model.policies.at(variable.layer),
                                                    context.variant.policies);
}

/// Returns the hazard with the fix for a framework that updates a variable in its own format, and has no other way.
Hazard fixedByMasterWeights(Hazard hazard) {
    hazard.fixTitle = "Keep the variables in float32";
    hazard.fix = [layers = hazard.layers](const FixableSettings& it) {
        Policies& policies = it.variant.policies;
        for (const std::string& layer : layers) {
            Policy& policy = policies.overrides.contains(layer) ? policies.overrides[layer] : policies.global;
            policy = policy.infers ? Policy{} : policy;
            policy.variable = kFloat32;
        }
    };
    return hazard;
}

/// Finds the settings of the optimizer that its variables' format turns into 1 or 0.
void findRoundedSettings(const HazardContext& context, const OptimizerRule& rule, std::vector<Hazard>& found) {
    std::map<Format, std::vector<std::string>> layersByFormat;
    for (const Variable& variable : context.model.variables) {
        if (!roundsUpdateOf(variable, context)) continue;
        std::vector<std::string>& layers = layersByFormat[variable.type.format];
        if (layers.empty() || layers.back() != variable.layer) layers.push_back(variable.layer);
    }
    const OptimizerSpec& spec = optimizerSpec(rule.kind);
    const Settings settings = optimizerSettings(context.training.optimizer);
    for (const auto& entry : layersByFormat) {
        const auto check = [&](HazardKind kind, const std::string& key, double rounded, const char* effect) {
            const double given = settings.real(key);
            // torch.optim rounds no setting, but it does round epsilon once it has added it.
            if (given == rounded || roundTo(given, entry.first) != rounded ||
                (rounded == 1 && rulesOf(context.variant.policies.framework).updates.followsTorch))
                return;
            found.push_back(fixedByMasterWeights(
                {kind, true, entry.second,
                 fmt::format(
                     "{} computes in {}, the format of the variables of {}, where its {} of {:g} rounds to {}. {}",
                     spec.className, entry.first.name(), shortList(entry.second), key, given, rounded, effect)}));
        };
        for (const std::string& key : spec.correctedBetas)
            check(HazardKind::LostUpdates, key, 1,
                  "Its bias correction is then 0, and the updates are 0 or not finite.");
        if (rule.averaging.isOn)
            check(HazardKind::LostUpdates, "ema_momentum", 1, "Training then ends with the weights of its first step.");
        if (std::ranges::count(spec.fields, spec.epsilonKey, &Field::key) > 0)
            check(HazardKind::EpsilonUnderflow, spec.epsilonKey, 0, "A small gradient is then divided by 0.");
        if (roundTo(rule.epsilon, entry.first) > 0 && losesEpsilon(rule, entry.first))
            found.push_back(fixedByMasterWeights(
                {HazardKind::EpsilonUnderflow, true, entry.second,
                 fmt::format("{} computes in {}, the format of the variables of {}, where its epsilon times its bias "
                             "correction rounds to 0. A gradient of 0 then gives NaN.",
                             spec.className, entry.first.name(), shortList(entry.second))}));
    }
}

void findLostUpdates(const HazardContext& context, const OptimizerRule& rule, std::vector<Hazard>& found) {
    if (context.variant.policies.update != UpdateMode::Nearest) return;
    const double rate = highestRate(context.training);
    const bool scalesWithGradient = optimizerSpec(rule.kind).scalesWithGradient;
    const double update = rate * (scalesWithGradient ? kTypicalGradient : 1) / std::max(0.01, 1 - rule.momentum);
    std::vector<std::string> layers;
    std::string example;
    double exampleUpdate = 0;
    bool needsMasterWeights = false;
    for (const Variable& variable : context.model.variables) {
        const Format format = variable.type.format;
        if (!variable.trainable || format.holds(kFloat32) || update == 0) continue;
        const double size = typicalMagnitude(variable, context.weights);
        const double gap =
            size == 0 ? 0 : std::ldexp(1.0, std::max(std::ilogb(size), format.minExponent()) - format.mantissaBits);
        const double own = update * (optimizerSpec(rule.kind).scalesWithWeights ? size : 1);
        if (own >= gap / 2) continue;
        needsMasterWeights |= roundsUpdateOf(variable, context);
        if (layers.empty()) exampleUpdate = own;
        if (layers.empty())
            example = fmt::format("{} is about {}, where values of {} lie {} apart", variable.name, brief(size),
                                  format.name(), brief(gap));
        if (layers.empty() || layers.back() != variable.layer) layers.push_back(variable.layer);
    }
    if (layers.empty()) return;
    found.push_back(
        {HazardKind::LostUpdates, true, layers,
         fmt::format("A learning rate of {:g} is too small to move the weights of {}. An update is about {}{}, but {}.",
                     rate, shortList(layers), brief(exampleUpdate),
                     scalesWithGradient ? fmt::format(" for a gradient of {:g}", kTypicalGradient) : "", example),
         "Use Kahan summation", [](const FixableSettings& it) { it.variant.policies.update = UpdateMode::Kahan; }});
    if (needsMasterWeights) found.back() = fixedByMasterWeights(found.back());
}

void findVanishingSlots(const HazardContext& context, const OptimizerRule& rule, std::vector<Hazard>& found) {
    std::vector<std::string> layers;
    Format narrowest = kFloat32;
    bool needsMasterWeights = false;
    for (const Variable& variable : context.model.variables) {
        const Format format = slotFormatOf(variable.type.format, context.model.policies.at(variable.layer));
        if (!variable.trainable || format.exponentBits >= kFloat32.exponentBits) continue;
        needsMasterWeights |= roundsUpdateOf(variable, context);
        if (format.smallestSubnormal() > narrowest.smallestSubnormal()) narrowest = format;
        if (layers.empty() || layers.back() != variable.layer) layers.push_back(variable.layer);
    }
    const SecondMoment moment = optimizerSpec(rule.kind).secondMoment(rule);
    const double underflowsBelow = std::sqrt(narrowest.smallestSubnormal() / 2 / moment.weight);
    if (layers.empty() || underflowsBelow <= moment.minDivisor) return;
    found.push_back(
        {HazardKind::EpsilonUnderflow, true, layers,
         fmt::format("The optimizer's slots are in {}, where the mean square of any gradient below {} underflows to "
                     "zero. Little but an epsilon of {:g} then divides the update, which can be far too large.",
                     narrowest.name(), brief(underflowsBelow), rule.epsilon),
         "Keep the slots in float32", [layers](const FixableSettings& it) {
             Policies& policies = it.variant.policies;
             for (const std::string& layer : layers) {
                 Policy& policy = policies.overrides.contains(layer) ? policies.overrides[layer] : policies.global;
                 policy = policy.infers ? Policy{} : policy;
                 if (policy.slotFormat() != kFloat32)
                     policy.slots = policy.variable == kFloat32 ? std::nullopt : std::optional(kFloat32);
             }
         }});
    if (needsMasterWeights) found.back() = fixedByMasterWeights(found.back());
}

/// Returns a hazard if `epsilon` rounds to zero. `format` is the narrowest that a framework might add it in.
std::optional<Hazard> vanishingEpsilon(const std::string& owner, double epsilon, Format format) {
    const std::string start = fmt::format("The epsilon of {}, {:g}, is zero in ", owner, epsilon);
    if (roundTo(epsilon, accumulatorFor(format)) == 0)
        return Hazard{HazardKind::EpsilonUnderflow,
                      true,
                      {},
                      start + accumulatorFor(format).name() + ", so a zero beside it gives NaN. Raise it."};
    if (roundTo(epsilon, format) != 0) return std::nullopt;
    return Hazard{HazardKind::EpsilonUnderflow,
                  false,
                  {},
                  start + format.name() +
                      ". It is added in float32 here, but a framework that lets it underflow divides by zero."};
}

void findVanishingEpsilons(const HazardContext& context, const OptimizerRule& rule, std::vector<Hazard>& found) {
    std::map<std::pair<double, Format>, std::vector<std::string>> normalisers;
    for (const auto& [operation, origin] : context.model.program.instructions) {
        if (!isOneOf<BatchNorm, LayerNorm>(operation)) continue;
        const std::string& layer = context.graph.nodes[origin.node].layer;
        if (const auto* rows = std::get_if<LayerNorm>(&operation))
            normalisers[{rows->epsilon, context.model.program.format(rows->x)}].push_back(layer);
        const auto* const op = std::get_if<BatchNorm>(&operation);
        if (op == nullptr) continue;
        // A Normalization has no epsilon to set, and passes 0.
        if (op->epsilon != 0 || layerSpec(innermost(*context.graph.findLayer(layer)).className).hasField("epsilon"))
            normalisers[{op->epsilon, context.model.program.format(op->x)}].push_back(layer);
    }
    for (const auto& [key, layers] : normalisers) {
        // What some other framework might do does not concern a variant that names its own.
        const bool isIdeal = context.variant.policies.framework == Framework::Ideal;
        const Format format = isIdeal ? key.second : accumulatorFor(key.second);
        if (const auto hazard = vanishingEpsilon(shortList(layers), key.first, format))
            found.emplace_back(*hazard).layers = layers;
    }
    if (optimizerSpec(rule.kind).secondMoment == nullptr || context.model.variables.empty()) return;
    findVanishingSlots(context, rule, found);
    const bool followsFramework = rulesOf(context.variant.policies.framework).updates.inVariableFormat;
    Format narrowest = kFloat64;
    for (const Variable& variable : context.model.variables) {
        // Where the framework's own rule is followed, findRoundedSettings() has the narrow variables.
        const Format format = followsFramework ? accumulatorFor(variable.type.format) : variable.readAs;
        if (format.smallestSubnormal() > narrowest.smallestSubnormal()) narrowest = format;
    }
    std::optional<Hazard> hazard = vanishingEpsilon("the optimizer", rule.epsilon, narrowest);
    if (hazard && hazard->serious) {
        hazard->fixTitle = "Use the usual epsilon";
        hazard->fix = [key = optimizerSpec(rule.kind).epsilonKey](const FixableSettings& it) {
            it.training.optimizer.config.erase(key);
        };
    }
    if (hazard) found.push_back(*hazard);
}

}  // namespace

void findInTraining(const HazardContext& context, std::vector<Hazard>& found) {
    findMissingScale(context, found);
    try {
        const OptimizerRule rule = optimizerRule(context.training.optimizer);
        findRoundedSettings(context, rule, found);
        findVanishingEpsilons(context, rule, found);
        findLostUpdates(context, rule, found);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a wrong setting is an error, and is reported as one.
    }
}

}  // namespace mantissa::hazards
