#include "engine/diagnostics/skip_cause.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/support/text.h"

namespace mantissa {
namespace {

/// Returns the index of the first element that is not finite, or else of the largest in magnitude.
int64_t worstIndex(const Array& array) {
    return visitValues(
        [](const auto& values) {
            const auto magnitude = [&](size_t i) { return std::abs(static_cast<double>(values[i])); };
            size_t worst = 0;
            for (size_t i = 0; i < values.size() && std::isfinite(magnitude(worst)); ++i) {
                if (!(magnitude(i) <= magnitude(worst))) worst = i;
            }
            return static_cast<int64_t>(worst);
        },
        array.values);
}

/// Returns the worst value in whichever of these tensors are the batch's inputs or targets. Empty if none is.
std::optional<Cause> worstDataValue(const std::vector<TensorId>& reads, const Plan& plan, const Batch& batch) {
    std::optional<Cause> worst;
    for (const bool ofInputs : {true, false}) {
        for (const auto& [name, tensor] : ofInputs ? plan.inputs : plan.targets) {
            if (std::ranges::count(reads, tensor) == 0) continue;
            const Array& array = (ofInputs ? batch.inputs : batch.targets).at(name);
            const int64_t index = worstIndex(array);
            const double value = array.at(index);
            if (worst && std::isfinite(value)) continue;
            worst = Cause{name,
                          StepPass::Forward,
                          fmt::format("the data for {} holds NaN or infinity", name),
                          {FindingKind::BadData, ofInputs ? "its data" : "its targets", value, std::nullopt,
                           batch.sourceRow(index / (array.size() / batch.rows))}};
        }
    }
    return worst;
}

std::vector<std::string> poisonedLayers(const Runner::Result& watched) {
    std::vector<std::string> layers;
    for (const Guard& guard : watched.plan().guards) {
        const bool poisoned = !guard.statisticsOf.empty() && !std::isfinite(watched.readScalar(guard.peak));
        if (poisoned && std::ranges::count(layers, guard.statisticsOf) == 0) layers.push_back(guard.statisticsOf);
    }
    for (const Statistic& statistic : watched.plan().statistics) {
        const Array next = watched.read(statistic.next);
        const bool poisoned = !std::isfinite(roundTo(next.at(worstIndex(next)), statistic.format));
        if (poisoned && std::ranges::count(layers, statistic.layer) == 0) layers.push_back(statistic.layer);
    }
    return layers;
}

/// As findNonFiniteWeight(), but passes over the `ignored` statistics, which a training step does not depend on.
std::optional<Cause> nonFiniteWeightBesides(const Runner& runner, const std::vector<Statistic>& ignored) {
    for (const Variable& variable : runner.variables()) {
        const std::string& name = variable.name;
        if (runner.state().isFinite(name)) continue;
        const Array array = runner.state().read(name);
        const double worst = array.at(worstIndex(array));
        // A buffer may be an attention mask.
        const bool isMask = worst == -INFINITY && !variable.trainable && variable.initializer.isNull();
        if (isMask || std::ranges::count(ignored, name, &Statistic::name) > 0) continue;

        return Cause{
            variable.layer,
            StepPass::Update,
            fmt::format("the weight {} holds NaN or infinity", name),
            {FindingKind::BadWeights, "its " + name.substr(variable.layer.size() + 1), worst, variable.type.format}};
    }
    return std::nullopt;
}

bool isNonFinite(const Probe& probe, const Runner::Result& watched) {
    return watched.has(probe.roundedPeak) && !std::isfinite(watched.readScalar(probe.roundedPeak));
}

/// Returns the earliest non-finite tensor that a guarded tensor or a prediction depends on, or null if there is none.
const Probe* firstNonFinite(const Runner::Result& watched) {
    const Plan& plan = watched.plan();
    std::map<TensorId, const Probe*> nonFinite;
    for (const Probe& probe : plan.probes) {
        if (isNonFinite(probe, watched)) nonFinite[probe.tensor] = &probe;
    }
    std::vector<TensorId> suspects;
    suspects.reserve(plan.guards.size());
    for (const Guard& guard : plan.guards) suspects.push_back(guard.tensor);
    for (const TensorId prediction : plan.predictions) suspects.push_back(plan.program.owner(prediction));
    for (const auto& entry : plan.composedLosses) {
        if (!plan.ownTargets.empty()) suspects.push_back(plan.program.owner(entry.second));
    }

    const Probe* earliest = nullptr;
    while (!suspects.empty()) {
        const auto suspect = nonFinite.extract(suspects.back());
        suspects.pop_back();
        if (suspect.empty()) continue;
        const Probe* const probe = suspect.mapped();
        if (!probe->isMask && (earliest == nullptr || probe < earliest)) earliest = probe;
        suspects.insert(suspects.end(), probe->reads.begin(), probe->reads.end());
    }
    return earliest;
}

/// Returns what a replay must compute to reach the first of these guards. It leaves out all other weights' gradients.
std::vector<TensorId> tensorsUpTo(const Plan& plan, std::span<const size_t> failedGuards) {
    std::set<TensorId> failed;
    for (const size_t guard : failedGuards) failed.insert(plan.guards.at(guard).tensor);
    std::vector<TensorId> wanted;
    for (const Guard& guard : plan.guards) {
        if (!guard.statisticsOf.empty()) wanted.push_back(guard.peak);
    }
    for (const Statistic& statistic : plan.statistics) wanted.push_back(statistic.next);
    for (const Probe& probe : plan.probes) {
        const bool isLast = failed.contains(probe.tensor);
        if (isLast || !(probe.role.isGradient && probe.role.kind == Role::Kind::Weight)) wanted.push_back(probe.tensor);
        if (isLast) break;
    }
    return wanted;
}

/// Replays as little of a step as shows where its first NaN or infinity began.
Runner::Result replay(Runner& runner, const Batch& batch, const StepScalars& scalars,
                      std::span<const size_t> failedGuards) {
    if (!failedGuards.empty()) {
        const Plan& plan = runner.planFor(Mode::Watch, batch);
        Runner::Result part = runner.runPart(Mode::Watch, batch, scalars, tensorsUpTo(plan, failedGuards));
        // Anything earlier may be what a later guard fails on.
        const auto earliest = std::ranges::find_if(
            plan.probes, [&](const Probe& probe) { return !probe.isMask && isNonFinite(probe, part); });
        if (earliest != plan.probes.end() && &*earliest == firstNonFinite(part)) return part;
    }
    return runner.run(Mode::Watch, batch, scalars);
}

FindingKind classifySkip(const Probe& source, double peak, Format format, const Runner& runner, double lossScale) {
    if (std::isnan(peak) && !source.isRecurrent) return FindingKind::NotANumber;
    if (source.origin.pass != Pass::Backward) return FindingKind::ForwardOverflow;
    // If the true magnitude is unknown, a scale above 1 is still the likelier reason.
    const bool fitsUnscaled = std::isfinite(peak) ? peak / lossScale <= format.largest() : lossScale > 1;
    return runner.scalesDynamically() && fitsUnscaled ? FindingKind::ScaleProbing : FindingKind::BackwardOverflow;
}

Cause causeOf(const Probe& source, const Runner::Result& watched, const Runner& runner, const Batch& batch,
              double lossScale) {
    const double peak = watched.readScalar(source.peak);
    const std::optional<Cause> given = worstDataValue(source.reads, watched.plan(), batch);
    const double largestInData = given ? std::abs(given->finding.value.value_or(0)) : 0;
    if (given && !std::isfinite(largestInData)) return *given;
    if (!std::isfinite(peak)) {
        if (const auto weight = nonFiniteWeightBesides(runner, watched.plan().statistics)) return *weight;
    }
    const bool backward = source.origin.pass == Pass::Backward;
    const Format format = watched.plan().program.format(source.tensor);
    Cause cause{source.role.layer,
                backward ? StepPass::Backward : StepPass::Forward,
                source.role.phrase != nullptr
                    ? fmt::format("in {}, {}", source.role.layer, source.role.describe())
                    : fmt::format("{}{}{}", backward ? "a gradient in " : "a value in ",
                                  source.role.kind == Role::Kind::Loss ? "the loss on " : "", source.role.layer),
                {classifySkip(source, peak, format, runner, lossScale), source.role.describe(), peak, format}};
    if (given && largestInData > format.largest()) cause.finding.row = given->finding.row;
    if (cause.finding.kind == FindingKind::NotANumber) {
        cause.message += " became NaN";
    } else {
        cause.message += !std::isfinite(peak) ? " overflowed" : " reached " + describeMagnitude(peak);
        if (backward && lossScale != 1) cause.message += " at scale " + describeMagnitude(lossScale);
        cause.message += fmt::format("; {} ends at {}", format.name(), describeMagnitude(format.largest()));
    }
    return cause;
}

}  // namespace

std::optional<Cause> findNonFiniteWeight(const Runner& runner) {
    return nonFiniteWeightBesides(runner, {});
}

Cause findCause(Runner& runner, const Batch& batch, const StepScalars& scalars, std::span<const size_t> failedGuards) {
    if (std::isinf(scalars.lossScale))
        return {"", StepPass::Backward, "the loss scale has grown past float32's range", {FindingKind::ScaleOverflow}};
    const Runner::Result watched = replay(runner, batch, scalars, failedGuards);
    const Probe* const source = firstNonFinite(watched);
    if (source == nullptr) {
        const bool probes = runner.scalesDynamically() && scalars.lossScale > 1;
        return {"",
                StepPass::Update,
                "a gradient was at the very end of its format's range",
                {probes ? FindingKind::ScaleProbing : FindingKind::BackwardOverflow}};
    }
    Cause cause = causeOf(*source, watched, runner, batch, scalars.lossScale);
    cause.poisoned = poisonedLayers(watched);
    return cause;
}

std::optional<Cause> findCauseInValidation(Runner& runner, const Batch& batch) {
    const Runner::Result watched = runner.run(Mode::WatchValidation, batch);
    if (const Probe* const source = firstNonFinite(watched)) return causeOf(*source, watched, runner, batch, 1);
    std::vector<TensorId> targets;
    for (const NamedTensor& target : watched.plan().targets) targets.push_back(target.tensor);
    const std::optional<Cause> given = worstDataValue(targets, watched.plan(), batch);
    return given && !std::isfinite(given->finding.value.value_or(0)) ? given : std::nullopt;
}

Cause causeOf(const StagedUpdate& overflowed, const Runner::Result& result) {
    const Format format = result.plan().program.format(overflowed.tensor);
    const std::string reason =
        format.hasInfinity() && std::isnan(result.readScalar(overflowed.peak))
            ? fmt::format("its update is NaN in {}, as from 0 / 0 or the root of a negative number", format.name())
            : fmt::format("{} ends at {}", format.name(), describeMagnitude(format.largest()));
    return {overflowed.layer,
            StepPass::Update,
            fmt::format("{} would not be finite; {}", overflowed.name, reason),
            {FindingKind::UpdateOverflow, "its " + overflowed.name.substr(overflowed.layer.size() + 1), std::nullopt,
             format}};
}

}  // namespace mantissa
