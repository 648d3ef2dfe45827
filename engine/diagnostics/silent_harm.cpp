#include "engine/diagnostics/silent_harm.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/diagnostics/verdict/answers.h"
#include "engine/numerics/rounding.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

double stepNear(double value, Format format) {
    return std::ldexp(1.0, std::max(std::ilogb(value), format.minExponent()) - format.mantissaBits);
}

void findSharedOffsets(const ProbeResult& probed, std::vector<Cause>& found) {
    constexpr double kLargeOffset = 8;  // In spreads.
    constexpr size_t kMaxNamed = 3;
    size_t named = 0;
    for (const LayerStatistics* layer : worstFirst(probed.record)) {
        if (layer->addedError.value_or(0) < kNotableError) continue;
        const ErrorMeter& output = probed.outputs.at(layer->layer);
        const Format format = layer->policy.compute;
        if (!(output.magnitude() > kLargeOffset * output.spread()) || format.holds(kFloat32)) continue;
        const double step = stepNear(output.magnitude(), format);
        if (step < kNotableError * output.spread() || named++ == kMaxNamed) continue;
        found.push_back(
            {layer->layer,
             StepPass::Forward,
             fmt::format("the outputs of {} are near {} and differ by only about {}, but {} steps by {} there",
                         layer->layer, describeMagnitude(output.magnitude()), describeMagnitude(output.spread()),
                         format.name(), describeMagnitude(step)),
             {FindingKind::SharedOffset, "its output", output.magnitude(), format}});
    }
}

void findOutliers(const ProbeResult& probed, std::vector<Cause>& found) {
    // Gradients span many more powers of two than values do, and most of the smallest do not matter.
    constexpr double kOfValues = 0.5, kOfGradients = 0.9;
    for (const LayerStatistics& layer : probed.record.layers) {
        if (!layer.ownRecipe || !layer.policy.recipe) continue;
        const RecipeStatistics& measured = *layer.ownRecipe;
        const Recipe& recipe = *layer.policy.recipe;
        for (const OperandRole role : kOperandRoles) {
            const bool isForward = role == OperandRole::FpropInput || role == OperandRole::FpropWeight;
            const double flushed = measured[role].value_or(OperandStatistics{}).flushed;
            if (flushed < (isForward ? kOfValues : kOfGradients)) continue;
            const std::string tensor = std::array{"its input", "its weight", "the gradient of its output"}.at(
                static_cast<size_t>(tensorOf(role)));
            const Format element = recipe[role].element;
            found.push_back(
                {layer.layer,
                 isForward ? StepPass::Forward : StepPass::Backward,
                 fmt::format("in {}, outliers set the scale of {}, and {} of its values flush to zero in {}",
                             layer.layer, tensor, describePercent(flushed), element.name()),
                 {FindingKind::Outlier, tensor, flushed, element}});
        }
    }
}

/// A probe reports lost updates by itself only if nearly all are lost. Fewer may do harm too.
void findPartlyLostUpdates(const ProbeRecord& probe, std::vector<Cause>& found) {
    constexpr double kNotableFraction = 0.25;
    const auto lostIn = [](const LayerStatistics& layer) {
        return layer.policy.variable.holds(kFloat32) ? 0 : std::fmax(0, layer.lostUpdates.value_or(0));
    };
    const auto worst = std::ranges::max_element(probe.layers, {}, lostIn);
    if (worst == probe.layers.end() || lostIn(*worst) < kNotableFraction) return;
    found.push_back({worst->layer,
                     StepPass::Update,
                     fmt::format("in {}, {} of the updates change nothing in {}", worst->layer,
                                 describePercent(lostIn(*worst)), worst->policy.variable.name()),
                     {FindingKind::LostUpdates, "its variables", lostIn(*worst), worst->policy.variable}});
}

/// The first cast of one of the model's inputs to a narrow format.
struct InputCast {
    std::string input, layer;
    Format format;
};

std::vector<InputCast> findInputCasts(const Runner& runner) {
    const Graph& graph = runner.task().graph;
    const LoweredModel model = lowerChecked(graph, runner.policies());
    const Program& program = model.program;
    std::vector<InputCast> casts;
    for (const NamedTensor& input : model.inputs) {
        // Layers that only move the values, such as a float32 Flatten or Concatenate, pass the input on.
        std::set<TensorId> carriers{input.tensor};
        for (const auto& [operation, origin] : program.instructions) {
            const auto carries = [&](TensorId id) { return carriers.contains(program.owner(id)); };
            const auto* const map = std::get_if<Map>(&operation);
            const bool moves =
                map != nullptr ? map->function.isIdentity() : isOneOf<Concat, Transpose, Pad, Slice>(operation);
            if (!moves || std::ranges::none_of(readsOf(operation), carries)) continue;
            const TensorId written = writesOf(operation).front();
            carriers.insert(program.owner(written));
            if (!program.type(written).isReal() || program.format(written).holds(kFloat32)) continue;
            casts.push_back({input.name, graph.nodes[origin.node].layer, program.format(written)});
            break;
        }
    }
    return casts;
}

double distanceBetween(const Answers& own, const Answers& baseline) {
    AnswerMeter meter(std::vector(own.predictions.size(), AnswerKind::Values));
    meter.add(own, baseline);
    return meter.result().relativeError.value_or(0);
}

}  // namespace

std::vector<Cause> findHarmInProbe(const ProbeResult& probed, UpdateMode update) {
    std::vector<Cause> found;
    findOutliers(probed, found);
    findSharedOffsets(probed, found);
    if (found.empty() && update == UpdateMode::Nearest) findPartlyLostUpdates(probed.record, found);
    if (std::optional<Cause> worst = findWorstLayer(probed.record)) found.push_back(std::move(*worst));
    return found;
}

std::vector<Cause> findMergedInputs(Runner& runner, const Batch& batch) {
    std::vector<Cause> found;
    const std::vector<InputCast> casts = findInputCasts(runner);
    if (casts.empty()) return found;
    const Answers exact = Answers::of(runner, Mode::BaselineValidation, batch);
    const double wholeError = distanceBetween(Answers::of(runner, Mode::Evaluate, batch), exact);
    for (const auto& [input, layer, format] : casts) {
        const Array& given = batch.inputs.at(input);
        std::vector<double> values(given.size());
        double largest = 0;  // Of the values that the cast changes.
        for (int64_t i = 0; i < given.size(); ++i) {
            values[i] = roundTo(given.at(i), format);
            if (!std::isfinite(values[i])) values[i] = given.at(i);  // That is an overflow, which has its own finding.
            if (values[i] != given.at(i)) largest = std::fmax(largest, std::abs(given.at(i)));
        }
        Batch rounded = batch;
        rounded.inputs[input].values = std::move(values);
        const double error = distanceBetween(Answers::of(runner, Mode::BaselineValidation, rounded), exact);
        if (largest == 0 || !(error >= std::max(kNotableError, wholeError / 2))) continue;
        found.push_back(
            {layer,
             StepPass::Forward,
             fmt::format("{} casts {} to {}, which steps by {} near {}, so distinct inputs become equal", layer, input,
                         format.name(), describeMagnitude(stepNear(largest, format)), describeMagnitude(largest)),
             {FindingKind::MergedInputs, "its input", error, format}});
    }
    return found;
}

std::optional<Cause> findWorstLayer(const ProbeRecord& probe) {
    // One unit that flips at a ReLU's kink gives a gradient an error of several percent.
    constexpr double kNotableGradientError = 0.3;
    const auto worst = std::ranges::max_element(probe.layers, {}, &LayerStatistics::addedError);
    if (worst == probe.layers.end()) return std::nullopt;
    const auto cause = [](const LayerStatistics& layer, StepPass pass, const char* tensor, double error,
                          const char* of) {
        return Cause{
            layer.layer,
            pass,
            fmt::format("{} adds the most rounding error: {} of {}{}", layer.layer, describePercent(error), tensor, of),
            {FindingKind::RoundingError, tensor, error, layer.policy.displayFormat()}};
    };
    const double added = worst->addedError.value_or(0);
    // The error of a gradient reaches all the layers before it, so the last layer that has it is the source.
    for (auto layer = probe.layers.rbegin(); layer != probe.layers.rend() && added < kNotableError; ++layer) {
        if (layer->policy != Policy{} && layer->gradientError >= kNotableGradientError)
            return cause(*layer, StepPass::Backward, "its gradient", layer->gradientError.value_or(0), "");
    }
    if (added == 0) return std::nullopt;
    return cause(*worst, StepPass::Forward, "its output", added, "'s spread");
}

EventRecord harmEvent(const Cause& cause, int64_t step) {
    return EventRecord::about(cause, EventType::Finding, step,
                              step == 0 ? fmt::format("As it stands, {}.", cause.message)
                                        : fmt::format("At step {}, {}.", step, cause.message));
}

}  // namespace mantissa
