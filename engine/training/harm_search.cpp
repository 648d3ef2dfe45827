#include "engine/training/harm_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnostics/silent_harm.h"
#include "engine/diagnostics/stalled_state.h"
#include "engine/diagnostics/verdict/statistics.h"

namespace mantissa {
namespace {

/// Blames narrow weight averages for harm that the weights themselves did not show while they trained. Such an average
/// may stall, or shrink because its momentum and the rest do not add up to 1 once they are rounded.
std::optional<Cause> findSpoiltAverages(LiveRun& run, Trainer& twin) {
    Runner& runner = run.trainer->runner();
    const Scores scores = run.evidence.snapshot().scores.value_or(Scores{});
    if (!runner.task().optimizer.averaging.isOn || run.hasRestoredBest || scores.gaps.training.empty() ||
        !(scores.loss - scores.twinLoss.value_or(NAN) > 2 * meanOf(scores.gaps.training)))
        return std::nullopt;
    std::optional<Cause> worst;
    for (const auto& [layer, divergence] : run.divergence.byLayer(runner, twin.runner())) {
        const Format format = runner.layerPolicies().at(layer).slotFormat();
        if (format.holds(kFloat32) || (worst && worst->finding.value >= divergence)) continue;
        worst = Cause{layer,
                      StepPass::Update,
                      fmt::format("the weights' averages do worse than the weights did, and those of {} are {} from "
                                  "float32's, as {} is too coarse for their momentum",
                                  layer, describePercent(divergence), format.name()),
                      {FindingKind::StalledState, "its average", divergence, format}};
    }
    return worst;
}

void append(std::vector<Cause>& causes, std::vector<Cause> more) {
    std::ranges::move(more, std::back_inserter(causes));
}

}  // namespace

std::vector<Cause> searchForHarm(LiveRun& run, Trainer& twin, BatchSource& source, const Batch& heldOut, Arena& arena) {
    constexpr int64_t kProbedBatches = 3, kStepsForStalls = 8, kPartsOfEpoch = 8;
    Trainer& trainer = *run.trainer;
    const int64_t next = run.totals.steps + 1;
    std::vector<Cause> causes = findMergedInputs(trainer.runner(), heldOut);
    // The rows may be sorted, so batches from all over an epoch are tried.
    for (int64_t part = 0; part < kPartsOfEpoch && causes.empty(); ++part)
        causes =
            findMergedInputs(trainer.runner(), source.training(next + part * source.stepsPerEpoch() / kPartsOfEpoch));
    const auto addProbe = [&](const ProbeResult& probed) {
        append(causes, probed.findings);
        append(causes, findHarmInProbe(probed, trainer.runner().policies().update));
    };
    for (int64_t step = next; step < next + kProbedBatches; ++step)
        addProbe(trainer.probe(source.training(step), step));
    addProbe(probeInference(trainer.runner(), heldOut));
    if (hasNarrowState(trainer)) {
        append(causes, findInfiniteSlots(trainer.runner()));
        std::vector<Batch> batches;
        for (int64_t step = next; step < next + kStepsForStalls; ++step) batches.push_back(source.training(step));
        append(causes, findStalledState(trainer, batches, run.totals.steps, arena));
    }
    if (std::optional<Cause> cause = findSpoiltAverages(run, twin)) causes.push_back(std::move(*cause));
    return causes;
}

std::vector<EventRecord> addCauses(EvidenceLog& log, std::vector<Cause> causes, int64_t step) {
    const auto isGeneral = [](const Cause& cause) { return cause.finding.kind == FindingKind::RoundingError; };
    std::ranges::stable_sort(causes, {}, [&](const Cause& cause) {
        const bool isRanked = isGeneral(cause) && cause.pass == StepPass::Forward;
        return std::pair(isGeneral(cause), isRanked ? -cause.finding.value.value_or(0) : 0);
    });
    std::vector<EventRecord> events;
    for (const Cause& cause : causes) {
        const std::vector<EventRecord> known = log.snapshot().findings;
        const auto isAsTelling = [&](const EventRecord& event) {
            const FindingKind kind = event.finding.value_or(Finding{}).kind;
            return isGeneral(cause) ? gravityRankOf(kind) < gravityRankOf(cause.finding.kind)
                                    : kind == cause.finding.kind;
        };
        const bool isNews = std::ranges::none_of(known, isAsTelling);
        if (isGeneral(cause) && !isNews &&
            (cause.finding.value < kNotableError || std::ranges::count(known, cause.layer, &EventRecord::layer) > 0))
            break;
        if (isNews) events.push_back(harmEvent(cause, step));
        log.add(harmEvent(cause, step));
        if (isGeneral(cause)) break;
    }
    return events;
}

}  // namespace mantissa
