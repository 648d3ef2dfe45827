#include "engine/diagnostics/probes/probe_step.h"

#include <algorithm>
#include <set>

#include "engine/diagnostics/portability_checks.h"
#include "engine/diagnostics/probes/error_meter.h"
#include "engine/diagnostics/probes/operand_probe.h"
#include "engine/ops/operations.h"
#include "engine/support/timing.h"

namespace mantissa {
namespace {

/// Most tensors harmlessly flush some elements to zero. So a finding needs a loss of this fraction of a tensor's norm,
/// and as large a relative error in some layer.
constexpr double kHarmfulError = 0.1;
constexpr double kHarmfulOverflowError = 0.02;

bool computesAsBaseline(const LayerPolicies& policies) {
    return std::ranges::all_of(policies, [](const auto& entry) {
        return entry.second == Policy{entry.second.variable, accumulatorFor(entry.second.compute)};
    });
}

class StepProbe {
public:
    StepProbe(Runner& runner, Mode mode, const Batch& batch, const StepScalars& scalars)
        : runner_(runner), mode_(mode), batch_(batch), scalars_(scalars), result_{emptyProbeOf(runner)} {
        result_.record.step = static_cast<int64_t>(scalars.step);
        result_.record.lossScale = scalars.lossScale;
        for (const LayerStatistics& layer : result_.record.layers)
            layerIndices_.emplace(layer.layer, layerIndices_.size());
    }

    ProbeResult run(std::span<const Recipe> otherRecipes) && {
        const bool needsBaseline = !computesAsBaseline(runner_.layerPolicies());
        const Mode baseline = mode_ == Mode::Probe ? Mode::Baseline : Mode::BaselineValidation;
        const double start = nowInMilliseconds();
        runner_.prepare(mode_, batch_);
        if (needsBaseline) runner_.prepare(baseline, batch_);
        result_.extraMilliseconds = nowInMilliseconds() - start;
        measureOperands(otherRecipes);

        const Runner::Result probed = measure(mode_);
        probed.runProbedUpdates();
        for (const TensorHistogram& counted : probed.plan().histograms) readHistogram(probed, counted);
        readUpdates(probed);
        readGradientNorms(probed);

        std::ranges::move(findPortabilityProblems(probed, runner_.task()), std::back_inserter(result_.findings));
        const std::vector<Array> own = readSamples(probed);
        compare(probed.plan(), own, needsBaseline ? measure(baseline) : probed);
        attributeErrors();
        double worstGradient = 0;
        for (const LayerStatistics& layer : result_.record.layers)
            worstGradient = std::fmax(worstGradient, layer.gradientError.value_or(0));
        for (Underflow& underflow : result_.underflows)
            underflow.error = underflow.role.isGradient
                                  ? worstGradient
                                  : std::fmax(0, statisticsOf(underflow.role.layer).outputError.value_or(0));
        addSilentOverflow(worstGradient);
        addUnderflow(true);
        addUnderflow(false);
        return std::move(result_);
    }

private:
    Runner::Result measure(Mode mode) {
        if (mode_ == Mode::ProbeValidation) runner_.resetInference();
        return runner_.run(mode, batch_, scalars_);
    }

    LayerStatistics& statisticsOf(const std::string& layer) { return result_.record.layers[layerIndices_.at(layer)]; }

    static ExponentCounts readExponents(const Runner::Result& probed, const TensorHistogram& counted) {
        const auto counts = std::get<std::vector<int32_t>>(probed.read(counted.counts).values);
        int first = 0, end = ExponentHistogram::kExponents;
        while (first < end && counts[first] == 0) ++first;
        while (first < end && counts[end - 1] == 0) --end;
        return {first == end ? 0 : first + ExponentHistogram::kLowestExponent,
                {counts.begin() + first, counts.begin() + end},
                counts[ExponentHistogram::kZeros],
                counts[ExponentHistogram::kNotFinite],
                counts[ExponentHistogram::kOverflowed],
                counts[ExponentHistogram::kSubnormal],
                counts[ExponentHistogram::kFlushed],
                probed.readScalar(counted.peak)};
    }

    void readHistogram(const Runner::Result& probed, const TensorHistogram& counted) {
        const auto& [layer, kind, isGradient, weight, phrase] = counted.role;
        const ExponentCounts exponents = readExponents(probed, counted);
        if (isGradient || kind != Role::Kind::Weight)
            (isGradient ? statisticsOf(layer).gradients : statisticsOf(layer).outputs) += exponents;

        const Array squares = probed.read(counted.sumOfSquares);
        const double flushed = squares.at(1) == 0 ? 0 : std::sqrt(squares.at(1) / squares.at(0));
        if (flushed > 0) result_.underflows.push_back({counted.role, counted.format, flushed});
        if (exponents.overflowed > 0) {
            overflows_.push_back(
                {layer,
                 isGradient ? StepPass::Backward : StepPass::Forward,
                 fmt::format("in {}, {} reached {}; {} ends at {}", layer, counted.role.describe(),
                             describeMagnitude(exponents.largest), counted.format.name(),
                             describeMagnitude(counted.format.largest())),
                 {FindingKind::SilentOverflow, counted.role.describe(), exponents.largest, counted.format}});
        }
    }

    /// Reports the first overflow that shows in its layer's result. Others are harmless, as in a mask or a sigmoid.
    void addSilentOverflow(double worstGradient) {
        const auto first = std::ranges::find_if(overflows_, [&](const Cause& overflow) {
            const double error = overflow.pass == StepPass::Backward
                                     ? worstGradient
                                     : statisticsOf(overflow.layer).outputError.value_or(0);
            return !(error < kHarmfulOverflowError);
        });
        if (first != overflows_.end()) result_.findings.push_back(*first);
    }

    /// Reports only the first tensor to flush, because those after it inherit its zeros.
    void addUnderflow(bool ofGradients) {
        const auto first = std::ranges::find_if(result_.underflows, [&](const Underflow& underflow) {
            return underflow.role.isGradient == ofGradients &&
                   std::min(underflow.lostFraction, underflow.error) >= kHarmfulError;
        });
        if (first != result_.underflows.end()) result_.findings.push_back(first->toCause(scalars_.lossScale));
    }

    void readUpdates(const Runner::Result& probed) {
        std::map<std::string, UpdateTally> tallies;
        std::set<std::string> named;
        for (const auto& [change, tallied] : probed.plan().probedUpdates) {
            const std::string& layer = change.role.layer;
            const UpdateTally tally = probed.tally(tallied);
            statisticsOf(layer).updates += readExponents(probed, change);
            tallies[layer] += tally;
            const bool harms = runner_.policies().update == UpdateMode::Nearest && !change.format.holds(kFloat32);
            if (!harms || tally.attempted == 0 || tally.lost < kHarmfulLostFraction * tally.attempted ||
                !named.insert(layer).second)
                continue;
            const double fraction = tally.lost / tally.attempted;
            result_.findings.push_back(
                {layer,
                 StepPass::Update,
                 fmt::format("in {}, {} of the updates to {} change nothing in {}", layer, describePercent(fraction),
                             change.role.describe(), change.format.name()),
                 {FindingKind::LostUpdates, change.role.describe(), fraction, change.format}});
        }
        for (const auto& [layer, tally] : tallies)
            statisticsOf(layer).lostUpdates = tally.attempted == 0 ? 0 : tally.lost / tally.attempted;
    }

    void readGradientNorms(const Runner::Result& probed) {
        std::map<std::string, double> squares;
        for (const TensorSample& sample : probed.plan().samples) {
            if (sample.isGradient) squares[sample.layer] += probed.readScalar(sample.sumOfSquares);
        }
        for (const auto& [layer, sum] : squares) statisticsOf(layer).gradientNorm = std::sqrt(sum) / scalars_.lossScale;
    }

    void measureOperands(std::span<const Recipe> otherRecipes) {
        const bool hasRecipe =
            std::ranges::any_of(result_.record.layers, &Policy::hasScaledRecipe, &LayerStatistics::policy);
        if (!hasRecipe && otherRecipes.empty()) return;
        const Mode mode = mode_ == Mode::Probe ? Mode::Operands : Mode::OperandsValidation;
        const double start = nowInMilliseconds();
        runner_.prepare(mode, batch_);
        const double prepared = nowInMilliseconds();
        probeOperands(runner_, mode, batch_, scalars_, otherRecipes, result_.record);
        result_.extraMilliseconds += (otherRecipes.empty() ? prepared : nowInMilliseconds()) - start;
    }

    static std::vector<Array> readSamples(const Runner::Result& result) {
        std::vector<Array> arrays;
        arrays.reserve(result.plan().samples.size());
        for (const TensorSample& sample : result.plan().samples) arrays.push_back(result.read(sample.sampled));
        return arrays;
    }

    void compare(const Plan& plan, const std::vector<Array>& own, const Runner::Result& inFloat32) {
        const std::vector<TensorSample>& theirs = inFloat32.plan().samples;
        const auto shapeOf = [&](const TensorSample& sample) { return inFloat32.plan().program.shape(sample.sampled); };
        if (!std::ranges::equal(own, theirs, {}, &Array::shape, shapeOf))
            throw std::logic_error("a baseline plan samples other tensors than its probe plan");
        std::map<std::string, ErrorMeter> gradients;
        for (size_t i = 0; const TensorSample& sample : plan.samples) {
            const Array baseline = inFloat32.read(theirs[i].sampled);
            ErrorMeter& meter = (sample.isGradient ? gradients : result_.outputs)[sample.layer];
            meter.add(own[i], baseline, sample.stride);
            if (!sample.isGradient) {
                meter.addSpread(baseline, sample.width, sample.stride);
                nodeOutputs_[sample.node].add(own[i], baseline, sample.stride);
                nodeOutputs_[sample.node].addSpread(baseline, sample.width, sample.stride);
            }
            ++i;
        }
        for (const auto& [layer, meter] : result_.outputs) statisticsOf(layer).outputError = meter.error();
        for (const auto& [layer, comparison] : gradients) {
            statisticsOf(layer).gradientError = comparison.error();
            statisticsOf(layer).gradientCosine = comparison.cosine();
        }
    }

    /// Gives each narrow layer the error of its output that its inputs did not already have.
    void attributeErrors() {
        const Graph& graph = runner_.task().graph;
        std::map<std::string, double> errors;  // By node.
        for (const size_t index : graph.topologicalOrder()) {
            const Node& node = graph.nodes[index];
            double given = 0;
            for (const Source& source : node.sources()) given = std::max(given, errors[source.node]);
            const auto output = nodeOutputs_.find(index);
            const double own = errors[node.name] =
                output == nodeOutputs_.end() ? given : std::fmin(1, output->second.errorOverSpread());
            if (output == nodeOutputs_.end()) continue;
            LayerStatistics& layer = statisticsOf(node.layer);
            const bool rounds = layer.policy.recipe || !layer.policy.compute.holds(kFloat32);
            // Independent errors add in quadrature.
            const double added = rounds ? std::sqrt(std::max(0.0, own * own - given * given)) : 0;
            layer.addedError = std::max(layer.addedError.value_or(0), added);
        }
    }

    Runner& runner_;
    Mode mode_;
    const Batch& batch_;
    const StepScalars& scalars_;
    ProbeResult result_;
    std::map<std::string, size_t> layerIndices_;  // Each layer's index in the record.
    std::vector<Cause> overflows_;
    std::map<size_t, ErrorMeter> nodeOutputs_;
};

}  // namespace

Cause Underflow::toCause(double lossScale) const {
    return {
        role.layer,
        role.isGradient ? StepPass::Backward : StepPass::Forward,
        fmt::format("in {}, {} loses {} of its norm to zero{}; {} holds nothing below {}", role.layer, role.describe(),
                    describePercent(lostFraction), role.isGradient ? " at scale " + describeMagnitude(lossScale) : "",
                    format.name(), describeMagnitude(format.smallestSubnormal())),
        {role.isGradient ? FindingKind::GradientUnderflow : FindingKind::ValueUnderflow, role.describe(), lostFraction,
         format}};
}

ProbeResult probeStep(Runner& runner, const Batch& batch, const StepScalars& scalars,
                      std::span<const Recipe> otherRecipes) {
    return StepProbe(runner, Mode::Probe, batch, scalars).run(otherRecipes);
}

ProbeResult probeInference(Runner& runner, const Batch& batch) {
    return StepProbe(runner, Mode::ProbeValidation, batch, {}).run({});
}

ProbeRecord emptyProbeOf(const Runner& runner) {
    ProbeRecord record;
    const Graph& graph = runner.task().graph;
    std::set<std::string_view> seen;
    for (const size_t node : graph.topologicalOrder()) {
        const auto policy = runner.layerPolicies().find(graph.nodes[node].layer);
        if (policy != runner.layerPolicies().end() && seen.insert(policy->first).second)
            record.layers.push_back({policy->first, policy->second});
    }
    return record;
}

}  // namespace mantissa
