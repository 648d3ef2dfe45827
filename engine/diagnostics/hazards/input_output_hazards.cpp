// Hazards at a model's inputs and outputs: data that a format cannot hold, and predictions that are too narrow.

#include <algorithm>
#include <set>

#include "engine/diagnostics/hazards/hazard_finders.h"
#include "engine/diagnostics/skip_cause.h"
#include "engine/model/catalogue.h"
#include "engine/ops/instruction.h"

namespace mantissa::hazards {
namespace {

double exactIntegersEndAt(Format format) {
    return std::ldexp(1.0, format.mantissaBits + 1);
}

/// Why a format cannot hold some values.
struct Misfit {
    const char* kind;
    std::string reason;
};

/// Returns how a format would spoil values in this range, or nothing if it holds them.
std::optional<Misfit> misfitOf(const ValueRange& range, Format format) {
    const std::string reach = "reach " + describeMagnitude(range.magnitude());
    if (!std::isfinite(roundTo(range.magnitude(), format)))
        return Misfit{"range", fmt::format("{}, which exceeds the range of {}: it ends at {}", reach, format.name(),
                                           describeMagnitude(format.largest()))};
    if (range.magnitude() > 0 && range.magnitude() < format.smallestNormal())
        return Misfit{"range", fmt::format("reach only {}, which is below the range of {}: it loses digits under {}",
                                           describeMagnitude(range.magnitude()), format.name(),
                                           describeMagnitude(format.smallestNormal()))};
    const double wholeReach = range.allIntegers ? range.magnitude() : range.integerFeatureMax;
    if (wholeReach > exactIntegersEndAt(format))
        return Misfit{"integers", fmt::format("{} integers that reach {}, but {} holds every integer only up to {}",
                                              range.allIntegers ? "are" : "include", describeMagnitude(wholeReach),
                                              format.name(), describeMagnitude(exactIntegersEndAt(format)))};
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

void findInInput(const HazardScene& scene, const NamedTensor& input, const ValueRange& given,
                 std::vector<Hazard>& found) {
    const Program& program = scene.model.program;
    if (given.notFinite > 0)
        found.push_back(
            {"data-not-finite",
             true,
             {input.name},
             fmt::format("The data for {} holds NaN or infinity {}, and no step with such a row can be applied.",
                         input.name, counted(given.notFinite, "time"))});
    if (given.empty()) return;
    const auto describe = [&](const Misfit& misfit, const std::string& layer, const std::string& where) {
        return Hazard{fmt::format("input-{}", misfit.kind),
                      true,
                      {layer},
                      fmt::format("The values of {} {}. {} Rescale them first.", input.name, misfit.reason, where)};
    };
    if (const auto misfit = misfitOf(given, program.format(input.tensor)))
        return found.push_back(describe(*misfit, input.name, "That is the input's own dtype."));

    std::map<TensorId, ValueRange> ranges{{input.tensor, given}};
    for (const auto& [operation, origin] : program.instructions) {
        for (const TensorId read : readsOf(operation)) {
            const auto known = ranges.find(program.owner(read));
            const std::optional<ValueRange> range =
                known == ranges.end() ? std::nullopt : rangeAfter(operation, known->second);
            if (!range) continue;
            const TensorId written = writesOf(operation).front();
            const std::optional<Misfit> misfit = misfitOf(*range, program.format(written));
            if (!misfit) {
                ranges[program.owner(written)] = *range;
                continue;
            }
            const std::string& layer = scene.graph.nodes[origin.node].layer;
            Hazard hazard = describe(*misfit, layer, fmt::format("{} casts them to it.", layer));
            if (scene.data.canStandardize) {
                hazard.fixTitle = "Standardise the features";
                hazard.fix = [](const Fixable& it) { it.standardize = true; };
            } else if (!program.format(written).holds(kFloat32)) {
                hazard = fixedByFloat32(hazard, {layer});
            }
            return found.push_back(hazard);
        }
    }
}

/// Returns the model's head: the node's layer, and those before it back to the nearest one with variables. A prediction
/// is rounded in all of these.
std::vector<std::string> headOf(const HazardScene& scene, std::string name) {
    std::vector<std::string> layers;
    while (true) {
        const Node& node = *scene.graph.findNode(name);
        if (!scene.model.policies.contains(node.layer)) break;
        layers.insert(layers.begin(), node.layer);
        if (std::ranges::count(scene.model.variables, node.layer, &Variable::layer) > 0 || node.sources().size() != 1)
            break;
        name = node.sources().front().node;
    }
    return layers;
}

/// Returns the softmax or the sigmoid that an output comes from, looking through any casts, or null if there is none.
const Instruction* squashingOf(const Program& program, TensorId tensor) {
    for (size_t i = program.instructions.size(); i-- > 0;) {
        const Instruction& instruction = program.instructions[i];
        if (program.owner(writesOf(instruction.operation).front()) != program.owner(tensor)) continue;
        const auto* const map = std::get_if<Map>(&instruction.operation);
        if (std::holds_alternative<Softmax>(instruction.operation) ||
            (map != nullptr && map->function.kind == Function::Sigmoid))
            return &instruction;
        if (map == nullptr || !map->function.isIdentity()) break;
        tensor = map->x;
    }
    return nullptr;
}

void findInRegression(const HazardScene& scene, const NamedTensor& output, const std::string& node,
                      std::vector<Hazard>& found) {
    const Format format = scene.model.program.format(output.tensor);
    const std::vector<std::string> head = headOf(scene, node);
    if (head.empty() || format.holds(kFloat32)) return;
    const auto known = scene.data.targets.find(output.name);
    const ValueRange targets = known == scene.data.targets.end() ? ValueRange{} : known->second;
    if (const auto misfit = misfitOf(targets, format)) {
        return found.push_back(
            fixedByFloat32({fmt::format("target-{}", misfit->kind),
                            true,
                            {head.back()},
                            fmt::format("The targets of {} {}. No prediction in that format can match them all.",
                                        output.name, misfit->reason)},
                           head));
    }
    const double gap =
        targets.magnitude() == 0 ? 0 : std::ldexp(1.0, std::ilogb(targets.magnitude()) - format.mantissaBits);
    found.push_back(fixedByFloat32(
        {"narrow-regression",
         true,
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
        {"logits",
         true,
         {layer},
         fmt::format("The output {} gives {}, but its loss takes them for {}.", term.output,
                     fromLogits ? "probabilities" : "raw scores", fromLogits ? "raw scores" : "probabilities"),
         fromLogits ? "Turn from_logits off" : "Turn from_logits on",
         [name = term.output, fromLogits](const Fixable& it) {
             for (OutputLoss& each : it.training.losses) {
                 if (each.output == name) each.loss.config["from_logits"] = !fromLogits;
             }
         }});
}

void findInOutput(const HazardScene& scene, const NamedTensor& output, std::vector<Hazard>& found) {
    const Program& program = scene.model.program;
    const std::string node = std::ranges::find(scene.graph.outputs, output.name, &Output::name)->source.node;
    const std::string& layer = scene.graph.findNode(node)->layer;
    const Instruction* const squashing = squashingOf(program, output.tensor);
    const auto term = std::ranges::find(scene.training.losses, output.name, &OutputLoss::output);
    std::optional<LossFunction> loss;
    try {
        if (term != scene.training.losses.end()) loss = lossFunction(term->loss);
    } catch (const InputError&) {
        return;  // An invalid loss is an error, which is reported elsewhere.
    }
    if (const auto known = scene.data.targets.find(output.name);
        known != scene.data.targets.end() && known->second.notFinite > 0)
        found.push_back({"data-not-finite",
                         true,
                         {layer},
                         fmt::format("The targets of {} hold NaN or infinity {}.", output.name,
                                     counted(known->second.notFinite, "time"))});
    if (loss && !loss->isClassification()) return findInRegression(scene, output, node, found);

    const bool linear =
        hasTrait(scene.graph.findLayer(layer)->className, LayerTrait::LogitsHead) && squashing == nullptr;
    if (loss && loss->acceptsLogits() && (loss->fromLogits ? squashing != nullptr : linear))
        findWrongLogits(*term, layer, loss->fromLogits, found);
    if (squashing == nullptr) return;
    const Format own = program.format(writesOf(squashing->operation).front()),
                 format = own.holds(kFloat32) ? program.format(output.tensor) : own;
    if (format.holds(kFloat32)) return;
    const std::set<std::string> layers{scene.graph.nodes[squashing->origin.node].layer, layer};
    found.push_back(fixedByFloat32(
        {"narrow-softmax",
         true,
         {layer},
         fmt::format(
             "The final {} of {} is in {}, where any probability above 1 - 2^-{} is exactly 1. Mantissa takes the loss "
             "from the logits, but predictions are coarse, and frameworks that take it from these lose the gradient.",
             std::holds_alternative<Softmax>(squashing->operation) ? "softmax" : "sigmoid", output.name, format.name(),
             format.mantissaBits + 2)},
        {layers.begin(), layers.end()}));
}

}  // namespace

void findAtEnds(const HazardScene& scene, std::vector<Hazard>& found) {
    for (const NamedTensor& input : scene.model.inputs) {
        if (scene.data.inputs.contains(input.name)) findInInput(scene, input, scene.data.inputs.at(input.name), found);
    }
    for (const NamedTensor& output : scene.model.outputs) findInOutput(scene, output, found);
}

}  // namespace mantissa::hazards
