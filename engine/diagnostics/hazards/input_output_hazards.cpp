// Hazards at a model's inputs and outputs: data that a format cannot hold, and predictions that are too narrow.

#include <algorithm>
#include <set>

#include "engine/diagnostics/findings.h"
#include "engine/diagnostics/hazards/hazard_finders.h"
#include "engine/model/catalogue.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/ops/instruction.h"

namespace mantissa::hazards {
namespace {

double maxExactInteger(Format format) {
    return std::ldexp(1.0, format.mantissaBits + 1);
}

double gapNear(double magnitude, Format format) {
    return magnitude == 0 ? 0 : std::ldexp(1.0, std::ilogb(magnitude) - format.mantissaBits);
}

/// Whether rounding values of this size would add over a thousandth to their variance. That is the least harm that a
/// verdict counts.
bool isCoarse(double magnitude, double deviation, Format format) {
    constexpr double kLeastHarm = 1e-3;
    return std::pow(gapNear(magnitude, format), 2) / 12 > kLeastHarm * deviation * deviation;
}

/// Why a format cannot hold some values.
struct Misfit {
    enum class Kind { Range, Integers };

    Kind kind;
    std::string reason;
};

/// Returns how a format would spoil values in this range, or nothing if it holds them.
std::optional<Misfit> findMisfit(const ValueRange& range, Format format, bool mayBeIds = true) {
    const std::string reach = "reach " + describeMagnitude(range.magnitude());
    if (!std::isfinite(roundTo(range.magnitude(), format)))
        return Misfit{Misfit::Kind::Range, fmt::format("{}, which exceeds the range of {}: it ends at {}", reach,
                                                       format.name(), describeMagnitude(format.largest()))};
    if (range.magnitude() > 0 && range.magnitude() < format.smallestNormal())
        return Misfit{Misfit::Kind::Range,
                      fmt::format("reach only {}, which is below the range of {}: it loses digits under {}",
                                  describeMagnitude(range.magnitude()), format.name(),
                                  describeMagnitude(format.smallestNormal()))};
    // Inputs that are all integers may be ids or positions, of which every one matters. Columns among others are taken
    // for amounts, which matter only as far as they vary.
    double largestInteger =
        range.allIntegers && (mayBeIds || isCoarse(range.magnitude(), range.deviation, format)) ? range.magnitude() : 0;
    for (const auto& [magnitude, deviation] : range.integerFeatures) {
        if (isCoarse(magnitude, deviation, format)) largestInteger = std::max(largestInteger, magnitude);
    }
    if (largestInteger > maxExactInteger(format))
        return Misfit{Misfit::Kind::Integers,
                      fmt::format("{} integers that reach {}, but {} holds every integer only up to {}",
                                  range.allIntegers ? "are" : "include", describeMagnitude(largestInteger),
                                  format.name(), describeMagnitude(maxExactInteger(format)))};
    return std::nullopt;
}

/// Returns the range of an operation's result if the operation only moves or rescales values, and otherwise nothing.
std::optional<ValueRange> rangeAfter(const Operation& operation, ValueRange range) {
    if (const auto* map = std::get_if<Map>(&operation)) {
        const ElementFunction& function = map->function;
        if (function.isIdentity()) return range;
        if (function.kind != Function::Affine) return std::nullopt;
        const double first = function.a * range.lowest + function.b, last = function.a * range.highest + function.b;
        return ValueRange{.lowest = std::min(first, last), .highest = std::max(first, last), .allIntegers = false};
    }
    if (isOneOf<Resample, Warp>(operation))
        return ValueRange{.lowest = range.lowest, .highest = range.highest, .allIntegers = false};
    return isOneOf<Concat, Transpose, Dropout, Pad>(operation) ? std::optional(range) : std::nullopt;
}

/// Finds the casts that ids go through on their way to an embedding, to a format that cannot hold them all.
void findRoundedIds(const HazardContext& context, size_t lookup, std::vector<Hazard>& found) {
    const Program& program = context.model.program;
    const auto layerOf = [&](size_t i) { return context.graph.nodes[program.instructions[i].origin.node].layer; };
    const auto* const gather = std::get_if<Gather>(&program.instructions[lookup].operation);
    if (gather == nullptr ||
        !hasTrait(innermost(*context.graph.findLayer(layerOf(lookup))).className, LayerTrait::LooksUpIds))
        return;
    const auto lastId = static_cast<double>(program.shape(gather->table)[0] - 1);
    std::set<TensorId> carriers{program.owner(gather->ids)};
    std::set<std::string> layers;
    Format narrowest = kFloat64;
    for (size_t i = lookup; i-- > 0;) {
        const Operation& operation = program.instructions[i].operation;
        const TensorId written = writesOf(operation).front();
        if (!carriers.contains(program.owner(written))) continue;
        if (!isOneOf<Map, Concat, Transpose, Pad, Slice>(operation)) continue;
        for (const TensorId read : readsOf(operation)) carriers.insert(program.owner(read));
        const TensorType type = program.type(written);
        if (!type.isReal() || type.format.holds(kFloat32) || maxExactInteger(type.format) >= lastId) continue;
        layers.insert(layerOf(i));
        if (type.format.mantissaBits < narrowest.mantissaBits) narrowest = type.format;
    }
    if (layers.empty()) return;
    // A layer that only reshapes emits no operation once its input is narrow, but would cast if that were widened.
    for (size_t node = 0; node < context.graph.nodes.size(); ++node) {
        const std::string& layer = context.graph.nodes[node].layer;
        const auto policy = context.model.policies.find(layer);
        if (policy == context.model.policies.end() || policy->second.compute.holds(kFloat32)) continue;
        for (const MaskedTensor& result : context.model.results[node]) {
            if (carriers.contains(program.owner(result.tensor))) layers.insert(layer);
        }
    }
    const std::vector<std::string> names(layers.begin(), layers.end());
    found.push_back(withFloat32Fix(
        {HazardKind::RoundedIds, true, names,
         fmt::format("The ids of {} are floats, and are cast to {} in {}. That holds every integer only up to {}, but "
                     "ids go up to {}, so some look up another row. Give the input an integer dtype.",
                     layerOf(lookup), narrowest.name(), shortList(names), describeMagnitude(maxExactInteger(narrowest)),
                     describeMagnitude(lastId))},
        names));
}

void findInInput(const HazardContext& context, const NamedTensor& input, const ValueRange& given,
                 std::vector<Hazard>& found) {
    const Program& program = context.model.program;
    if (given.notFinite > 0)
        found.push_back(
            {HazardKind::DataNotFinite,
             true,
             {input.name},
             fmt::format("The data for {} holds NaN or infinity {}, and no step with such a row can be applied.",
                         input.name, counted(given.notFinite, "time"))});
    if (given.empty()) return;
    const auto describe = [&](const Misfit& misfit, const std::string& layer, const std::string& where) {
        return Hazard{misfit.kind == Misfit::Kind::Range ? HazardKind::InputRange : HazardKind::InputIntegers,
                      true,
                      {layer},
                      fmt::format("The values of {} {}. {} Rescale them first.", input.name, misfit.reason, where)};
    };
    if (const auto misfit = findMisfit(given, program.format(input.tensor)))
        return found.push_back(describe(*misfit, input.name, "That is the input's own dtype."));

    std::map<TensorId, ValueRange> ranges{{input.tensor, given}};
    for (const auto& [operation, origin] : program.instructions) {
        for (const TensorId read : readsOf(operation)) {
            const auto known = ranges.find(program.owner(read));
            const std::optional<ValueRange> range =
                known == ranges.end() ? std::nullopt : rangeAfter(operation, known->second);
            if (!range) continue;
            const TensorId written = writesOf(operation).front();
            const std::optional<Misfit> misfit = findMisfit(*range, program.format(written));
            if (!misfit) {
                ranges[program.owner(written)] = *range;
                continue;
            }
            const std::string& layer = context.graph.nodes[origin.node].layer;
            const auto roundsIds = [&](const Hazard& other) {
                return other.kind == HazardKind::RoundedIds && std::ranges::count(other.layers, layer) > 0;
            };
            if (std::ranges::any_of(found, roundsIds)) return;
            Hazard hazard = describe(*misfit, layer, fmt::format("{} casts them to it.", layer));
            if (context.data.canStandardize) {
                hazard.fixTitle = "Standardise the features";
                hazard.fix = [](const FixableSettings& it) { it.standardize = true; };
            } else if (!program.format(written).holds(kFloat32)) {
                hazard = withFloat32Fix(hazard, {layer});
            }
            return found.push_back(hazard);
        }
    }
}

/// Returns the model's head: the node's layer, and those before it back to the nearest one with variables. A prediction
/// is rounded in all of these.
std::vector<std::string> headOf(const HazardContext& context, std::string name) {
    std::vector<std::string> layers;
    while (true) {
        const Node& node = *context.graph.findNode(name);
        if (!context.model.policies.contains(node.layer)) break;
        layers.insert(layers.begin(), node.layer);
        if (std::ranges::count(context.model.variables, node.layer, &Variable::layer) > 0 || node.sources().size() != 1)
            break;
        name = node.sources().front().node;
    }
    return layers;
}

/// Returns the softmax or the sigmoid that an output comes from, looking through any casts, or null if there is none.
const Instruction* finalActivationOf(const Program& program, TensorId tensor) {
    for (size_t i = program.instructions.size(); i-- > 0;) {
        const Instruction& instruction = program.instructions[i];
        if (program.owner(writesOf(instruction.operation).front()) != program.owner(tensor)) continue;
        const auto* const map = std::get_if<Map>(&instruction.operation);
        const auto* const softmax = std::get_if<Softmax>(&instruction.operation);
        if ((softmax != nullptr && !softmax->isLog) || (map != nullptr && map->function.kind == Function::Sigmoid))
            return &instruction;
        if (map == nullptr || !map->function.isIdentity()) break;
        tensor = map->x;
    }
    return nullptr;
}

void findInRegression(const HazardContext& context, const NamedTensor& output, const std::string& node,
                      std::vector<Hazard>& found) {
    const Format format = context.model.program.format(output.tensor);
    const std::vector<std::string> head = headOf(context, node);
    if (head.empty() || format.holds(kFloat32)) return;
    const auto known = context.data.targets.find(output.name);
    const ValueRange targets = known == context.data.targets.end() ? ValueRange{} : known->second;
    if (const auto misfit = findMisfit(targets, format, false)) {
        // What an exponential receives is small, so only its own result needs the range.
        const Config& last = context.graph.findLayer(head.back())->config;
        const bool endsInExponential = last.contains("activation") && last.at("activation") == Value("exponential");
        return found.push_back(
            withFloat32Fix({misfit->kind == Misfit::Kind::Range ? HazardKind::TargetRange : HazardKind::TargetIntegers,
                            true,
                            {head.back()},
                            fmt::format("The targets of {} {}. No prediction in that format can match them all.",
                                        output.name, misfit->reason)},
                           endsInExponential && misfit->kind == Misfit::Kind::Range ? std::vector{head.back()} : head));
    }
    const double gap = gapNear(targets.magnitude(), format);
    const double usual = std::min(std::abs(targets.mean) + targets.deviation, targets.magnitude());
    found.push_back(withFloat32Fix(
        {HazardKind::NarrowRegression,
         isCoarse(usual, targets.deviation, format),
         {head.back()},
         fmt::format("The regression output {} is in {}, which keeps {} significant bits{}.", output.name,
                     format.name(), format.mantissaBits + 1,
                     gap == 0 ? ""
                              : fmt::format(": near {}, predictions move in steps of {}",
                                            describeMagnitude(targets.magnitude()), describeMagnitude(gap)))},
        head));
}

void findWrongLogits(const OutputLoss& term, const std::string& layer, bool fromLogits, std::vector<Hazard>& found) {
    found.push_back(
        {HazardKind::Logits,
         true,
         {layer},
         fmt::format("The output {} gives {}, but its loss takes them for {}.", term.output,
                     fromLogits ? "probabilities" : "raw scores", fromLogits ? "raw scores" : "probabilities"),
         fromLogits ? "Turn from_logits off" : "Turn from_logits on",
         [name = term.output, fromLogits](const FixableSettings& it) {
             for (OutputLoss& each : it.training.losses) {
                 if (each.output == name) each.loss.config["from_logits"] = !fromLogits;
             }
         }});
}

void findNarrowLoss(const HazardContext& context, const std::string& output, const std::string& layer, Format format,
                    std::vector<Hazard>& found) {
    if (format.holds(kFloat32) || !rulesOf(context.variant.policies.framework).losses.computesInOwnDtype) return;
    found.push_back({HazardKind::NarrowLoss,
                     true,
                     {layer},
                     fmt::format("The loss on {} has the dtype {}, so its targets, its sums and the loss scale are "
                                 "rounded to that, whatever the layers' policies.",
                                 output, format.name()),
                     "Compute the loss in float32",
                     [output](const FixableSettings& it) {
                         for (OutputLoss& each : it.training.losses) {
                             if (each.output == output) each.loss.config.erase("dtype");
                         }
                     }});
}

void findInOutput(const HazardContext& context, const NamedTensor& output, std::vector<Hazard>& found) {
    const Program& program = context.model.program;
    const std::string node = std::ranges::find(context.graph.outputs, output.name, &Output::name)->source.node;
    const std::string& layer = context.graph.findNode(node)->layer;
    const Instruction* const activation = finalActivationOf(program, output.tensor);
    const auto term = std::ranges::find(context.training.losses, output.name, &OutputLoss::output);
    std::optional<LossFunction> loss;
    try {
        if (term != context.training.losses.end()) loss = lossFunction(term->loss);
    } catch (const InputError&) {
        return;  // An invalid loss is an error, which is reported elsewhere.
    }
    if (loss && loss->isModelsOwn) return;
    if (const auto known = context.data.targets.find(output.name);
        known != context.data.targets.end() && known->second.notFinite > 0)
        found.push_back({HazardKind::DataNotFinite,
                         true,
                         {layer},
                         fmt::format("The targets of {} hold NaN or infinity {}.", output.name,
                                     counted(known->second.notFinite, "time"))});
    const bool linear =
        hasTrait(context.graph.findLayer(layer)->className, LayerTrait::LogitsHead) && activation == nullptr;
    if (loss) findNarrowLoss(context, output.name, layer, loss->format, found);
    if (loss && linear && loss->isClassification() && !loss->acceptsLogits() && loss->needsPositivePredictions())
        found.push_back(
            {HazardKind::Logits,
             true,
             {layer},
             fmt::format("The output {} gives raw scores, but {} takes them for probabilities. End the "
                         "model with a {}.",
                         output.name, lossSpec(loss->kind).className, loss->isCategorical() ? "softmax" : "sigmoid")});
    if (loss && !loss->isClassification()) return findInRegression(context, output, node, found);

    if (loss && loss->acceptsLogits() && (loss->fromLogits ? activation != nullptr : linear))
        findWrongLogits(*term, layer, loss->fromLogits, found);
    if (activation == nullptr) return;
    const Format own = program.format(writesOf(activation->operation).front()),
                 format = own.holds(kFloat32) ? program.format(output.tensor) : own;
    if (format.holds(kFloat32)) return;
    const std::set<std::string> layers{context.graph.nodes[activation->origin.node].layer, layer};
    found.push_back(withFloat32Fix(
        {HazardKind::NarrowSoftmax,
         false,
         {layer},
         fmt::format("The final {} of {} is in {}, where any probability above 1 - 2^-{} is exactly 1. {}",
                     std::holds_alternative<Softmax>(activation->operation) ? "softmax" : "sigmoid", output.name,
                     format.name(), format.mantissaBits + 2,
                     rulesOf(context.variant.policies.framework).losses.looksThroughToLogits
                         ? "The loss is taken from the logits here, but predictions are coarse, and frameworks that "
                           "take it from these lose the gradient."
                         : "Predictions are coarse, and a cross-entropy that is taken from them loses its gradient.")},
        {layers.begin(), layers.end()}));
}

}  // namespace

void findAtInputsAndOutputs(const HazardContext& context, std::vector<Hazard>& found) {
    for (size_t i = 0; i < context.model.program.instructions.size(); ++i) findRoundedIds(context, i, found);
    for (const NamedTensor& input : context.model.inputs) {
        if (context.data.inputs.contains(input.name))
            findInInput(context, input, context.data.inputs.at(input.name), found);
    }
    for (const NamedTensor& output : context.model.outputs) findInOutput(context, output, found);
}

}  // namespace mantissa::hazards
