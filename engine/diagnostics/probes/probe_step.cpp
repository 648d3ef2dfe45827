#include "engine/diagnostics/probes/probe_step.h"

#include <algorithm>
#include <set>

#include "engine/diagnostics/portability_checks.h"
#include "engine/ops/operations.h"
#include "engine/support/timing.h"

namespace mantissa {
namespace {

/// Most tensors harmlessly flush some elements to zero. So a finding needs a loss of this fraction of a tensor's norm,
/// and as large a relative error in some layer.
constexpr double kHarmfulError = 0.1;
/// If a smaller fraction of the updates is lost, the larger ones still move the weights.
constexpr double kHarmfulLostFraction = 0.75;

bool computesAsBaseline(const LayerPolicies& policies) {
    return std::ranges::all_of(policies, [](const auto& entry) {
        return entry.second == Policy{entry.second.variable, accumulatorFor(entry.second.compute)};
    });
}

/// Compares a layer's samples with the baseline's. Each is weighted by the number of elements that it stands for.
struct SampleComparison {
    double errorSquares = 0, ownSquares = 0, baselineSquares = 0, dot = 0;

    void add(const Array& ours, const Array& theirs, double weight) {
        std::visit(
            [&](const auto& a, const auto& b) {
                for (size_t i = 0; i < a.size(); ++i) {
                    const double x = a[i], y = b[i];
                    errorSquares += weight * (x - y) * (x - y);
                    ownSquares += weight * x * x;
                    baselineSquares += weight * y * y;
                    dot += weight * x * y;
                }
            },
            ours.values, theirs.values);
    }
    double error() const { return errorSquares == 0 ? 0 : std::sqrt(errorSquares / baselineSquares); }
    double cosine() const {
        if (errorSquares == 0) return 1;
        return ownSquares == 0 || baselineSquares == 0 ? 0 : dot / std::sqrt(ownSquares) / std::sqrt(baselineSquares);
    }
};

class StepProbe {
public:
    StepProbe(Runner& runner, const Batch& batch, const StepScalars& scalars)
        : runner_(runner),
          batch_(batch),
          scalars_(scalars),
          result_{{static_cast<int64_t>(scalars.step), scalars.lossScale}} {
        const Graph& graph = runner.task().graph;
        for (const size_t node : graph.topologicalOrder()) {
            const auto policy = runner.layerPolicies().find(graph.nodes[node].layer);
            if (policy == runner.layerPolicies().end()) continue;
            if (layerIndices_.emplace(policy->first, layerIndices_.size()).second)
                result_.record.layers.push_back({policy->first, policy->second});
        }
    }

    ProbeResult run() && {
        const bool needsBaseline = !computesAsBaseline(runner_.layerPolicies());
        const double start = nowInMilliseconds();
        runner_.prepare(Mode::Probe, batch_);
        if (needsBaseline) runner_.prepare(Mode::Baseline, batch_);
        result_.planningMilliseconds = nowInMilliseconds() - start;

        const Runner::Result probed = runner_.run(Mode::Probe, batch_, scalars_);
        probed.runProbedUpdates();
        for (const TensorHistogram& counted : probed.plan().histograms) readHistogram(probed, counted);
        readUpdates(probed);
        readGradientNorms(probed);
        std::ranges::move(findPortabilityProblems(probed, runner_.task()), std::back_inserter(result_.findings));
        const std::vector<Array> own = readSamples(probed);
        compare(probed.plan().samples, own,
                needsBaseline ? readSamples(runner_.run(Mode::Baseline, batch_, scalars_)) : own);
        double worstGradient = 0;
        for (const LayerStatistics& layer : result_.record.layers)
            worstGradient = std::fmax(worstGradient, layer.gradientError.value_or(0));
        for (Underflow& underflow : result_.underflows)
            underflow.error = underflow.role.isGradient
                                  ? worstGradient
                                  : std::fmax(0, statisticsOf(underflow.role.layer).outputError.value_or(0));
        addUnderflow(true);
        addUnderflow(false);
        return std::move(result_);
    }

private:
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
        if (exponents.overflowed > 0 && !std::exchange(overflowed_, true)) {
            result_.findings.push_back(
                {layer,
                 isGradient ? StepPass::Backward : StepPass::Forward,
                 fmt::format("in {}, {} reached {}; {} ends at {}", layer, counted.role.describe(),
                             describeMagnitude(exponents.largest), counted.format.name(),
                             describeMagnitude(counted.format.largest())),
                 {FindingKind::SilentOverflow, counted.role.describe(), exponents.largest, counted.format}});
        }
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

    static std::vector<Array> readSamples(const Runner::Result& result) {
        std::vector<Array> arrays;
        arrays.reserve(result.plan().samples.size());
        for (const TensorSample& sample : result.plan().samples) arrays.push_back(result.read(sample.sampled));
        return arrays;
    }

    void compare(const std::vector<TensorSample>& samples, const std::vector<Array>& own,
                 const std::vector<Array>& baseline) {
        if (!std::ranges::equal(own, baseline, {}, &Array::shape, &Array::shape))
            throw std::logic_error("a baseline plan samples other tensors than its probe plan");
        std::map<std::string, SampleComparison> outputs, gradients;
        for (size_t i = 0; i < samples.size(); ++i)
            (samples[i].isGradient ? gradients : outputs)[samples[i].layer].add(own[i], baseline[i],
                                                                                static_cast<double>(samples[i].stride));
        for (const auto& [layer, comparison] : outputs) statisticsOf(layer).outputError = comparison.error();
        for (const auto& [layer, comparison] : gradients) {
            statisticsOf(layer).gradientError = comparison.error();
            statisticsOf(layer).gradientCosine = comparison.cosine();
        }
    }

    Runner& runner_;
    const Batch& batch_;
    const StepScalars& scalars_;
    ProbeResult result_;
    std::map<std::string, size_t> layerIndices_;  // Each layer's index in the record.
    bool overflowed_ = false;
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

ProbeResult probeStep(Runner& runner, const Batch& batch, const StepScalars& scalars) {
    return StepProbe(runner, batch, scalars).run();
}

}  // namespace mantissa
