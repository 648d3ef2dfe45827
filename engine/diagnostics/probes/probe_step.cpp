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
constexpr double kHarmfulLoss = 0.75;

bool computesAsBaseline(const LayerPolicies& policies) {
    return std::ranges::all_of(policies, [](const auto& entry) {
        return entry.second == Policy{entry.second.variable, accumulatorFor(entry.second.compute)};
    });
}

/// Compares a layer's samples with the baseline's. Each is weighted by the number of elements that it stands for.
struct Agreement {
    double apart = 0, own = 0, baseline = 0, along = 0;

    void add(const Array& ours, const Array& theirs, double weight) {
        std::visit(
            [&](const auto& a, const auto& b) {
                for (size_t i = 0; i < a.size(); ++i) {
                    const double x = a[i], y = b[i];
                    apart += weight * (x - y) * (x - y);
                    own += weight * x * x;
                    baseline += weight * y * y;
                    along += weight * x * y;
                }
            },
            ours.values, theirs.values);
    }
    double error() const { return apart == 0 ? 0 : std::sqrt(apart / baseline); }
    double cosine() const {
        return apart == 0 ? 1 : own == 0 || baseline == 0 ? 0 : along / std::sqrt(own) / std::sqrt(baseline);
    }
};

class Prober {
public:
    Prober(Runner& runner, const Batch& batch, const StepScalars& scalars)
        : runner_(runner),
          batch_(batch),
          scalars_(scalars),
          found_{{static_cast<int64_t>(scalars.step), scalars.lossScale}} {
        const Graph& graph = runner.task().graph;
        for (const size_t node : graph.topologicalOrder()) {
            const auto policy = runner.layerPolicies().find(graph.nodes[node].layer);
            if (policy == runner.layerPolicies().end()) continue;
            if (places_.emplace(policy->first, places_.size()).second)
                found_.record.layers.push_back({policy->first, policy->second});
        }
    }

    Probed run() && {
        const bool needsBaseline = !computesAsBaseline(runner_.layerPolicies());
        const double start = nowInMilliseconds();
        runner_.prepare(Mode::Probe, batch_);
        if (needsBaseline) runner_.prepare(Mode::Baseline, batch_);
        found_.planningMilliseconds = nowInMilliseconds() - start;

        const Runner::Result probed = runner_.run(Mode::Probe, batch_, scalars_);
        probed.tryUpdates();
        for (const TensorHistogram& counted : probed.plan().histograms) takeCensus(probed, counted);
        takeUpdates(probed);
        takeNorms(probed);
        std::ranges::move(findPortabilityProblems(probed, runner_.task()), std::back_inserter(found_.alarms));
        const std::vector<Array> own = samplesOf(probed);
        compare(probed.plan().samples, own,
                needsBaseline ? samplesOf(runner_.run(Mode::Baseline, batch_, scalars_)) : own);
        double worstGradient = 0;
        for (const LayerFigures& layer : found_.record.layers)
            worstGradient = std::fmax(worstGradient, layer.gradientError.value_or(0));
        for (Flush& flush : found_.flushes)
            flush.harm = flush.role.isGradient ? worstGradient
                                               : std::fmax(0, figuresOf(flush.role.layer).outputError.value_or(0));
        addUnderflow(true);
        addUnderflow(false);
        return std::move(found_);
    }

private:
    LayerFigures& figuresOf(const std::string& layer) { return found_.record.layers[places_.at(layer)]; }

    static Exponents exponentsOf(const Runner::Result& probed, const TensorHistogram& counted) {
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
                probed.figure(counted.peak)};
    }

    void takeCensus(const Runner::Result& probed, const TensorHistogram& counted) {
        const auto& [layer, kind, isGradient, weight] = counted.role;
        const Exponents exponents = exponentsOf(probed, counted);
        if (isGradient || kind != Role::Kind::Weight)
            (isGradient ? figuresOf(layer).gradients : figuresOf(layer).outputs) += exponents;

        const Array squares = probed.read(counted.sumOfSquares);
        const double flushed = squares.at(1) == 0 ? 0 : std::sqrt(squares.at(1) / squares.at(0));
        if (flushed > 0) found_.flushes.push_back({counted.role, counted.format, flushed});
        if (exponents.overflowed > 0 && !std::exchange(overflowed_, true)) {
            found_.alarms.push_back(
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
        const auto first = std::ranges::find_if(found_.flushes, [&](const Flush& flush) {
            return flush.role.isGradient == ofGradients && std::min(flush.share, flush.harm) >= kHarmfulError;
        });
        if (first != found_.flushes.end()) found_.alarms.push_back(first->alarm(scalars_.lossScale));
    }

    void takeUpdates(const Runner::Result& probed) {
        std::map<std::string, UpdateTally> tallies;
        std::set<std::string> named;
        for (const auto& [change, tallied] : probed.plan().probedUpdates) {
            const std::string& layer = change.role.layer;
            const UpdateTally tally = probed.tally(tallied);
            figuresOf(layer).updates += exponentsOf(probed, change);
            tallies[layer] += tally;
            const bool harms = runner_.policies().update == UpdateMode::Nearest && !change.format.holds(kFloat32);
            if (!harms || tally.attempted == 0 || tally.lost < kHarmfulLoss * tally.attempted ||
                !named.insert(layer).second)
                continue;
            const double share = tally.lost / tally.attempted;
            found_.alarms.push_back({layer,
                                     StepPass::Update,
                                     fmt::format("in {}, {} of the updates to {} change nothing in {}", layer,
                                                 describeShare(share), change.role.describe(), change.format.name()),
                                     {FindingKind::LostUpdates, change.role.describe(), share, change.format}});
        }
        for (const auto& [layer, tally] : tallies)
            figuresOf(layer).lostUpdates = tally.attempted == 0 ? 0 : tally.lost / tally.attempted;
    }

    void takeNorms(const Runner::Result& probed) {
        std::map<std::string, double> squares;
        for (const TensorSample& sample : probed.plan().samples) {
            if (sample.isGradient) squares[sample.layer] += probed.figure(sample.sumOfSquares);
        }
        for (const auto& [layer, sum] : squares) figuresOf(layer).gradientNorm = std::sqrt(sum) / scalars_.lossScale;
    }

    static std::vector<Array> samplesOf(const Runner::Result& result) {
        std::vector<Array> arrays;
        arrays.reserve(result.plan().samples.size());
        for (const TensorSample& sample : result.plan().samples) arrays.push_back(result.read(sample.sampled));
        return arrays;
    }

    void compare(const std::vector<TensorSample>& samples, const std::vector<Array>& own,
                 const std::vector<Array>& baseline) {
        if (!std::ranges::equal(own, baseline, {}, &Array::shape, &Array::shape))
            throw std::logic_error("a baseline plan samples other tensors than its probe plan");
        std::map<std::string, Agreement> outputs, gradients;
        for (size_t i = 0; i < samples.size(); ++i)
            (samples[i].isGradient ? gradients : outputs)[samples[i].layer].add(own[i], baseline[i],
                                                                                static_cast<double>(samples[i].stride));
        for (const auto& [layer, agreement] : outputs) figuresOf(layer).outputError = agreement.error();
        for (const auto& [layer, agreement] : gradients) {
            figuresOf(layer).gradientError = agreement.error();
            figuresOf(layer).gradientCosine = agreement.cosine();
        }
    }

    Runner& runner_;
    const Batch& batch_;
    const StepScalars& scalars_;
    Probed found_;
    std::map<std::string, size_t> places_;  // Each layer's index in the record.
    bool overflowed_ = false;
};

}  // namespace

Cause Flush::alarm(double lossScale) const {
    return {
        role.layer,
        role.isGradient ? StepPass::Backward : StepPass::Forward,
        fmt::format("in {}, {} loses {} of its norm to zero{}; {} holds nothing below {}", role.layer, role.describe(),
                    describeShare(share), role.isGradient ? " at scale " + describeMagnitude(lossScale) : "",
                    format.name(), describeMagnitude(format.smallestSubnormal())),
        {role.isGradient ? FindingKind::GradientUnderflow : FindingKind::ValueUnderflow, role.describe(), share,
         format}};
}

Probed probeStep(Runner& runner, const Batch& batch, const StepScalars& scalars) {
    return Prober(runner, batch, scalars).run();
}

}  // namespace mantissa
