#include "engine/diagnostics/advisor/advisor.h"

#include <algorithm>
#include <set>

#include "engine/diagnostics/advisor/trial_run.h"
#include "engine/numerics/random.h"
#include "engine/project/framework_notes.h"
#include "engine/support/timing.h"

namespace mantissa {
namespace {

constexpr int64_t kMinTrialSteps = 8, kMaxTrialSteps = 200;
/// The float32 baseline gets this fraction of the time limit, because a search takes some tens of slower trials.
constexpr double kBaselineTimeFraction = 1.0 / 80;

/// Training is chaotic, so any change at all moves the loss. Float32 runs from slightly perturbed weights measure that
/// noise. A gap within kNoiseDeviations standard deviations of it is not blamed on any layer.
constexpr int kPerturbedRuns = 5;
constexpr double kPerturbation = 0x1p-9, kNoiseDeviations = 4;

Weights perturbed(Weights weights, int run) {
    for (auto& [name, array] : weights) {
        const RandomKey key = RandomKey(run).with(name);
        std::vector<double> values(array.size());
        for (uint32_t i = 0; i < values.size(); ++i)
            values[i] = array.at(i) * (1 + kPerturbation * (2 * uniformFromBits(key.bits32(i)) - 1));
        if (!std::holds_alternative<std::vector<int32_t>>(array.values)) array.values = std::move(values);
    }
    return weights;
}

using Layers = std::vector<std::string>;
using Outcome = Advice::Outcome;

struct CandidateRun {
    TrialRun run;
    double gap = 0;
    bool passes = false;
    std::string description{};  // A phrase that says what happened.
};

class Advisor {
public:
    Advisor(const AdviceRequest& request, BatchSource& source, Backend& backend)
        : request_(request),
          source_(source),
          arena_(backend),
          task_(makeTask(request.graph, request.training)),
          rate_(request.training, source.stepsPerEpoch()),
          target_(request.variant.policies.global.name()) {
        const LoweredModel model = lowerChecked(task_.graph, request.variant.policies);
        model.requireDeclaredDtypes();
        weights_ = initialWeights(model.variables, request.weights, task_.seed);
        for (const size_t node : task_.graph.topologicalOrder()) {
            const auto policy = model.policies.find(task_.graph.nodes[node].layer);
            if (policy == model.policies.end() || policy->second == Policy{} || policy->second.compute == kFloat64)
                continue;
            if (std::ranges::count(candidates_, policy->first) == 0) candidates_.push_back(policy->first);
        }
        if (candidates_.empty())
            refuse(
                "no layer is narrower than float32, so there is nothing to advise on. Name a target policy, such as "
                "mixed_float16.");
    }

    Advice run() {
        try {
            if (const std::optional<Cause> failure = runBaseline())
                return conclude(
                    Outcome::Float32Fails,
                    fmt::format("No policy can be advised, since float32 itself fails: {}.", failure->message));
            widen();
            if (best_) narrow();
        } catch (const Stopped&) {
            if (isCancelled()) return conclude(Outcome::Stopped, "The search was cancelled.");
            if (best_ && best_->size() < candidates_.size()) return found(Outcome::FoundNotMinimal);
            return conclude(
                Outcome::OutOfTime,
                fmt::format("Nothing that was tried in {:g} s met the tolerance. Allow more time, or fewer steps.",
                            request_.limits.seconds));
        }
        if (best_ && best_->size() < candidates_.size()) return found(Outcome::Found);
        return conclude(Outcome::NoneMeets,
                        fmt::format("Nothing meets a tolerance of {}: no layer was found that can run in {}. With "
                                    "every layer in it, {}. Try a wider format or a larger tolerance.",
                                    describePercent(request_.limits.tolerance), target_, trials_.at({}).description));
    }

private:
    struct Stopped : std::exception {};

    bool isCancelled() const { return request_.cancelled && request_.cancelled(); }
    double elapsedFraction() const { return (nowInMilliseconds() - start_) / 1e3 / request_.limits.seconds; }
    void stopIfDue() const {
        if (isCancelled() || elapsedFraction() >= 1) throw Stopped();
    }

    Variant baselineVariant() const { return {"", {.global = {}, .framework = request_.variant.policies.framework}}; }

    TrialRun runAsLongAsBaseline(Trainer& trainer) {
        return runTrial(trainer, source_, std::ssize(baseline_.losses), [&](int64_t) {
            stopIfDue();
            return false;
        });
    }

    /// Returns the gap in the loss that noise alone can cause. It is measured only when it is first needed.
    double noiseFloor() {
        if (noiseFloor_) return *noiseFloor_;
        double sum = 0, squares = 0, count = 1;  // The baseline is one of them, with a gap of 0.
        for (int run = 0; run < kPerturbedRuns; ++run) {
            Trainer trainer(withoutDeclaredDtypes(task_), baselineVariant(), rate_, perturbed(weights_, run), arena_);
            const TrialRun other = runAsLongAsBaseline(trainer);
            const double gap = other.failure ? NAN : other.gapTo(baseline_);
            if (std::isfinite(gap))
                std::tie(sum, squares, count) = std::tuple(sum + gap, squares + gap * gap, count + 1);
        }
        const double variance = std::max(0.0, squares - sum * sum / count) / std::max(1.0, count - 1);
        return noiseFloor_.emplace(std::max(0.0, sum / count + kNoiseDeviations * std::sqrt(variance)));
    }

    std::optional<Cause> runBaseline() {
        Trainer trainer(withoutDeclaredDtypes(task_), baselineVariant(), rate_, weights_, arena_);
        const int64_t given = request_.limits.steps;
        const int64_t maxSteps = given > 0 ? given
                                           : std::clamp(request_.training.totalSteps(source_.stepsPerEpoch()),
                                                        kMinTrialSteps, kMaxTrialSteps);
        double warmAt = 0;  // The first steps are spent on compiling plans, and do not count.
        baseline_ = runTrial(trainer, source_, maxSteps, [&](int64_t taken) {
            stopIfDue();
            if (taken <= 2) warmAt = elapsedFraction();
            return given == 0 && taken >= kMinTrialSteps && elapsedFraction() - warmAt > kBaselineTimeFraction;
        });
        return baseline_.failure;
    }

    Variant variantWith(const Layers& wide) const {
        Variant variant = request_.variant;
        for (const std::string& layer : wide) variant.policies.overrides[layer] = {};
        return variant;
    }

    CandidateRun evaluate(const Layers& wide) {
        const Variant variant = variantWith(wide);
        const std::vector<Diagnostic> mismatches = lower(task_.graph, variant.policies).dtypeMismatches;
        if (!mismatches.empty())
            return {{}, 0, false, fmt::format("{} would not get the dtype that it declares", mismatches.front().layer)};
        Trainer trainer(task_, variant, rate_, weights_, arena_);
        CandidateRun trial{runAsLongAsBaseline(trainer)};
        if (trial.run.failure) {
            trial.description = fmt::format("at step {}, {}", trial.run.losses.size() + 1, trial.run.failure->message);
            return trial;
        }
        trial.gap = trial.run.gapTo(baseline_);
        trial.passes = trial.gap <= request_.limits.tolerance || trial.gap <= request_.limits.tolerance + noiseFloor();
        trial.description = std::isfinite(trial.gap)
                                ? fmt::format("the loss is {}{} float32's", describePercent(std::abs(trial.gap)),
                                              trial.gap < 0 ? " below" : " above")
                                : "the loss is not finite";
        return trial;
    }

    const CandidateRun& evaluateCached(const Layers& wide) {
        const std::set<std::string> key(wide.begin(), wide.end());
        if (const auto known = trials_.find(key); known != trials_.end()) return known->second;
        const CandidateRun& trial = trials_[key] = evaluate(wide);
        if (request_.progress)
            request_.progress(fmt::format("With {} in float32, {}.", shortList(wide), trial.description),
                              elapsedFraction());
        return trial;
    }

    /// Widens layers until the tolerance is met: the layer that failed, if there is one, or else twice as many of the
    /// most suspect layers each time.
    void widen() {
        Layers wide;
        for (size_t count = 1;;) {
            const CandidateRun& trial = evaluateCached(wide);
            if (trial.passes) {
                best_ = wide;
                return;
            }
            Layers rest = without(candidates_, wide);
            if (rest.empty()) return;
            const std::optional<Cause>& failure = trial.run.failure;
            if (failure && std::ranges::count(rest, failure->layer) > 0) {
                wide.push_back(failure->layer);
                continue;
            }
            std::map<std::string, double> suspicion = trial.run.suspicion;
            std::ranges::stable_sort(rest, std::greater{}, [&](const std::string& layer) { return suspicion[layer]; });
            rest.resize(std::min(count, rest.size()));
            wide.insert(wide.end(), rest.begin(), rest.end());
            count *= 2;
        }
    }

    /// Narrows layers again, starting with the last to be widened, as in delta debugging: many at once, and finally one
    /// by one until none can be spared.
    void narrow() {
        Layers wide = best_.value_or(Layers{});
        for (size_t chunk = std::max<size_t>(wide.size() / 2, 1);; chunk = std::max<size_t>(chunk / 2, 1)) {
            const size_t before = wide.size();
            for (size_t end = wide.size(); end > 0; end -= std::min(chunk, end)) {
                const Layers fewer = without(wide, std::span(wide).first(end).last(std::min(chunk, end)));
                if (evaluateCached(fewer).passes) best_ = wide = fewer;
            }
            if (chunk == 1 && wide.size() == before) return;
        }
    }

    static Layers without(Layers layers, std::span<const std::string> unwanted) {
        std::erase_if(layers, [&](const std::string& layer) { return std::ranges::count(unwanted, layer) > 0; });
        return layers;
    }

    /// Says why a layer is kept, from the trial without it that is most like the advice.
    std::string evidenceFor(const std::string& layer, const std::set<std::string>& wide) const {
        std::set<std::string> others = wide;
        others.erase(layer);
        if (trials_.contains(others))
            return fmt::format("With it in {}, {}.", request_.variant.policies.of(layer).name(),
                               trials_.at(others).description);
        for (const auto& [tried, trial] : trials_) {
            if (trial.run.failure && trial.run.failure->layer == layer && !tried.contains(layer))
                return fmt::format("In an earlier trial, {}.", trial.description);
        }
        return "The probes ranked it high, and there was no time to try it alone.";
    }

    Advice found(Outcome outcome) const {
        const Layers chosen = best_.value_or(Layers{});
        const std::set<std::string> wide(chosen.begin(), chosen.end());
        const CandidateRun& trial = trials_.at(wide);
        const double tolerance = request_.limits.tolerance;
        std::string summary = wide.empty()
                                  ? fmt::format("No layer needs to be wider than {}", target_)
                                  : fmt::format("Keep {} of {} in float32, and the rest can run in {}", wide.size(),
                                                counted(std::ssize(candidates_), "layer"), target_);
        summary += fmt::format(
            ". Over {}, {}{} the tolerance of {}.", counted(std::ssize(baseline_.losses), "step"), trial.description,
            trial.gap <= tolerance ? ", which meets" : ". Chance explains what is beyond", describePercent(tolerance));
        if (noiseFloor_ > tolerance)
            summary += fmt::format(
                " Float32's own loss can move by {} when its weights are nudged, so less harm than that cannot be "
                "seen: confirm it with a sweep.",
                describePercent(noiseFloor_.value_or(0)));
        if (outcome != Outcome::Found) summary += " Time ran out, so fewer might do.";
        Advice advice = conclude(outcome, summary + ' ' + describeFramework(request_.variant.policies.framework));
        advice.variant = variantWith(chosen);
        advice.variant->name = target_ + " advised";
        advice.gap = trial.gap;
        for (const std::string& layer : candidates_) {
            if (wide.contains(layer)) advice.kept.push_back({layer, evidenceFor(layer, wide)});
        }
        return advice;
    }

    Advice conclude(Outcome outcome, std::string summary) const {
        return {.outcome = outcome,
                .summary = std::move(summary),
                .steps = std::ssize(baseline_.losses),
                .trials = std::ssize(trials_)};
    }

    const AdviceRequest& request_;
    BatchSource& source_;
    Arena arena_;
    Task task_;
    LearningRate rate_;
    std::string target_;
    Weights weights_;
    double start_ = nowInMilliseconds();
    Layers candidates_;  // The layers that are narrower than float32, in topological order.
    TrialRun baseline_;
    std::optional<double> noiseFloor_;
    std::map<std::set<std::string>, CandidateRun> trials_;  // Keyed by the layers that ran in float32.
    std::optional<Layers> best_;
};

}  // namespace

Advice advise(const AdviceRequest& request, BatchSource& source, Backend& backend) {
    return Advisor(request, source, backend).run();
}

}  // namespace mantissa
