#include "engine/diagnostics/verdict/evidence_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "engine/diagnostics/silent_harm.h"
#include "engine/diagnostics/verdict/statistics.h"

namespace mantissa {
namespace {

constexpr size_t kMaxBlocks = 64, kMaxRecentScores = 5, kMaxFindings = 32;

/// Returns a gap as it would be at the last loss, if it was taken while the loss was still larger.
double shrunkToLast(double gap, double twinLoss, double lastTwinLoss) {
    return std::abs(twinLoss) > std::abs(lastTwinLoss) ? gap * std::abs(lastTwinLoss / twinLoss) : gap;
}

std::span<const EvidenceLog::Block> lastQuarter(std::span<const EvidenceLog::Block> blocks) {
    constexpr size_t kFewestBlocks = 6;
    return blocks.last(std::min(blocks.size(), std::max(kFewestBlocks, blocks.size() / 4)));
}

double meanTwinLoss(std::span<const EvidenceLog::Block> blocks) {
    double sum = 0;
    for (const EvidenceLog::Block& block : blocks) sum += block.twinLoss;
    return sum / static_cast<double>(blocks.size());
}

std::vector<double> gapsIn(std::span<const EvidenceLog::Block> late) {
    std::vector<double> gaps;
    if (late.empty()) return gaps;
    const double lastTwinLoss = meanTwinLoss(late.last((late.size() + 3) / 4));
    for (const EvidenceLog::Block& block : late)
        gaps.push_back(shrunkToLast(block.loss - block.twinLoss, block.twinLoss, lastTwinLoss));
    return gaps;
}

LateGaps lateGapsIn(std::span<const EvidenceLog::Block> blocks, std::span<const Scores> recent) {
    constexpr size_t kStretches = 4;
    LateGaps gaps;
    if (blocks.size() >= kMaxBlocks / 4) {
        const std::vector<double> all = gapsIn(blocks.last(blocks.size() / 2));
        const auto startOf = [&](size_t stretch) { return all.data() + stretch * all.size() / kStretches; };
        for (size_t i = 0; i < kStretches; ++i) gaps.training.push_back(meanOf({startOf(i), startOf(i + 1)}));
    }
    const Scores& last = recent.back();
    for (const Scores& scores : recent) {
        const double twin = scores.twinLoss.value_or(NAN);
        const double gap = shrunkToLast(scores.loss - twin, twin, last.twinLoss.value_or(0));
        if (2 * scores.step <= last.step || !std::isfinite(gap)) continue;
        gaps.loss.push_back(gap);
        if (scores.accuracy && scores.twinAccuracy) gaps.accuracy.push_back(*scores.twinAccuracy - *scores.accuracy);
    }
    return gaps;
}

bool haveSameKindAndLayer(const EventRecord& a, const EventRecord& b) {
    return a.finding && b.finding && a.finding->kind == b.finding->kind && a.layer == b.layer;
}

}  // namespace

void EvidenceLog::add(const StepRecord& step) {
    gathered.steps = step.step;
    if (step.drift && step.divergence) gathered.drift = {step.step, *step.divergence, *step.drift};
    if (!std::isfinite(step.twinLoss.value_or(0))) return;
    if (!std::isfinite(step.loss) && gathered.nonFiniteLosses++ == 0) firstNonFiniteLoss = step.step;
    if (!std::isfinite(step.loss) || step.skipped || !step.twinLoss) return;
    if (blocks.size() == kMaxBlocks && blocks.back().steps == stepsPerBlock) {
        stepsPerBlock *= 2;
        for (size_t i = 0; i < kMaxBlocks / 2; ++i) {
            const Block first = blocks[2 * i], second = blocks[2 * i + 1];
            blocks[i] = {stepsPerBlock, std::midpoint(first.loss, second.loss),
                         std::midpoint(first.twinLoss, second.twinLoss)};
        }
        blocks.resize(kMaxBlocks / 2);
    }
    if (blocks.empty() || blocks.back().steps >= stepsPerBlock) blocks.emplace_back();
    Block& block = blocks.back();
    const auto steps = static_cast<double>(++block.steps);
    block.loss += (step.loss - block.loss) / steps;
    block.twinLoss += (*step.twinLoss - block.twinLoss) / steps;
}

void EvidenceLog::add(const EventRecord& event) {
    if (event.isFix()) {
        // A fix has shown that the fault is gone, and a fault that it left elsewhere will be reported afresh.
        gathered.findings.clear();
        forget({});
    }
    if (!event.finding || event.type == EventType::TwinFailure || isForecast(event.finding->kind)) return;
    if (event.finding->kind == FindingKind::ScaleProbing) {
        ++scaleProbingSkips;
        return;
    }
    const auto isSame = [&](const EventRecord& known) { return haveSameKindAndLayer(known, event); };
    if (gathered.findings.size() < kMaxFindings && std::ranges::none_of(gathered.findings, isSame))
        gathered.findings.push_back(event);
}

void EvidenceLog::forget(const std::set<std::string>& layers) {
    std::erase_if(gathered.findings, [&](const EventRecord& event) { return layers.contains(event.layer); });
    if (std::ranges::none_of(gathered.findings, &EventRecord::isSkip)) {
        gathered.nonFiniteLosses = 0;
        firstNonFiniteLoss.reset();
    }
    worstLayer.reset();
    if (ranges.lowHeadroom && (layers.empty() || layers.contains(ranges.lowHeadroom->layer)))
        ranges.lowHeadroom.reset();
    ranges = {.nextProbe = ranges.nextProbe, .lowHeadroom = ranges.lowHeadroom};
}

void EvidenceLog::add(const ProbeRecord& probe, bool scalesDynamically) {
    wasProbed = true;
    ranges.add(probe, scalesDynamically);
    if (const std::optional<Cause> worst = findWorstLayer(probe)) worstLayer = harmEvent(*worst, probe.step);
}

void EvidenceLog::add(const Scores& scores) {
    if (!recentScores.empty() && recentScores.back().step == scores.step) recentScores.pop_back();
    if (recentScores.size() == kMaxRecentScores) recentScores.erase(recentScores.begin());
    recentScores.push_back(scores);
}

Evidence EvidenceLog::snapshot() const {
    constexpr int64_t kStepsPerHarmlessSkip = 10;
    Evidence evidence = gathered;
    // The last block is left out while it is much shorter, and so noisier, than the others.
    std::span<const Block> whole = blocks;
    if (whole.size() > 1 && 2 * whole.back().steps < stepsPerBlock) whole = whole.first(whole.size() - 1);
    if (!whole.empty())
        evidence.twinProgress = meanTwinLoss(whole.first((whole.size() + 15) / 16)) - meanTwinLoss(lastQuarter(whole));
    if (!recentScores.empty()) {
        Scores& scores = evidence.scores.emplace(recentScores.back());
        const Scores& best = *std::ranges::min_element(recentScores, {}, &Scores::loss);
        evidence.twinProgressSinceBest = best.twinLoss.value_or(0) - scores.twinLoss.value_or(0);
        evidence.twinFailed |= !std::isfinite(scores.twinLoss.value_or(0));
        if (scores.noise) {
            scores.gaps = lateGapsIn(whole, recentScores);
            // Harm that builds up steadily is not noise.
            scores.noise->overSteps = deviationFromLine(gapsIn(lastQuarter(whole)));
        }
    }
    if (kStepsPerHarmlessSkip * scaleProbingSkips > evidence.steps) {
        const double fraction = static_cast<double>(scaleProbingSkips) / static_cast<double>(evidence.steps);
        evidence.findings.push_back(
            EventRecord::about({"", StepPass::Backward, "", {FindingKind::FrequentSkips, "", fraction}},
                               EventType::Finding, evidence.steps,
                               fmt::format("{} of its {} steps were skipped as the loss scale looked for its ceiling.",
                                           scaleProbingSkips, evidence.steps)));
    }
    for (const auto& event : {ranges.overflow, ranges.vanishing, ranges.lowHeadroom, worstLayer}) {
        if (event) evidence.findings.push_back(*event);
    }
    return evidence;
}

}  // namespace mantissa
