#include "engine/runs/watched/fault_cause.h"

#include <cmath>

#include "engine/support/text.h"

namespace mantissa {
namespace {

bool hasFloat32Range(Format format) {
    return format.exponentBits >= kFloat32.exponentBits;
}

/// Whether a lower scale may be all that the step needed.
bool mayBeScaleProbing(const LoggedStep& step, const JobHeader& job) {
    return job.scaling == LossScaleMode::Dynamic && step.record.skipped && step.record.lossScale > 1 &&
           std::isfinite(step.record.loss);
}

bool isScaleProbing(const Fault& fault, const LoggedStep& step, const JobHeader& job) {
    if (fault.pass != StepPass::Backward || !mayBeScaleProbing(step, job)) return false;
    if (fault.replayed) return *fault.replayed / step.record.lossScale <= fault.format.largest();
    return !hasFloat32Range(job.policy.compute) && !(fault.isNan && fault.isLeaf);
}

Finding findingOf(const Fault& fault, const LoggedStep& step, const JobHeader& job) {
    using enum FindingKind;
    Finding finding{NotANumber, fault.tensor};
    if (fault.source == Fault::Source::Data || fault.source == Fault::Source::Weight) {
        finding.kind = fault.source == Fault::Source::Data ? BadData : BadWeights;
        return finding;
    }
    const bool isForward = fault.pass == StepPass::Forward;
    const bool isFiniteInReplay = fault.replayed && std::isfinite(*fault.replayed);
    // Infinities of both signs inside a module add up to NaN.
    if (isFiniteInReplay && *fault.replayed > fault.format.largest()) finding.value = fault.replayed;
    if (!fault.isNan || finding.value) finding.kind = isForward ? ForwardOverflow : BackwardOverflow;
    if (isScaleProbing(fault, step, job)) finding.kind = ScaleProbing;
    // A float32 tensor that is not finite, but is in a float32 replay, has that from narrow values inside its module.
    const Format narrowest = fault.format.holds(kFloat32) ? job.policy.compute : fault.format;
    const bool isOfFormat = isForward && fault.replayed ? isFiniteInReplay : !hasFloat32Range(narrowest);
    if (isOfFormat) finding.format = narrowest;
    if (!isOfFormat && !fault.isNan) finding.format = kFloat32;
    return finding;
}

std::string describeRanks(const std::vector<int64_t>& ranks, int64_t all) {
    if (ranks.empty()) return "";
    if (std::ssize(ranks) == all) return "on every rank, ";
    std::vector<std::string> numbers;
    numbers.reserve(ranks.size());
    for (const int64_t rank : ranks) numbers.push_back(std::to_string(rank));
    return fmt::format("on rank{} {}, ", ranks.size() > 1 ? "s" : "", shortList(numbers));
}

std::string describeFault(const Fault& fault, const Finding& finding, const LoggedStep& step) {
    const char* const state = fault.isNan ? "NaN" : "infinite";
    if (fault.source == Fault::Source::Data) return fmt::format("{} had a value that is {}", fault.tensor, state);
    if (fault.source == Fault::Source::Weight)
        return fmt::format("in {}, {} was {} before the step", fault.module, fault.tensor, state);
    const std::string scale = fault.pass == StepPass::Backward && step.record.lossScale != 1
                                  ? " at scale " + describeMagnitude(step.record.lossScale)
                                  : "";
    if (fault.source == Fault::Source::Gradients)
        return fmt::format("the gradients of {} are {}{}, and those of no later module are", fault.module, state,
                           scale);
    std::string text = fmt::format("in the {} pass of {}, {} ", kStepPasses.of(fault.pass),
                                   fault.module.empty() ? "the loss" : fault.module, fault.tensor);
    text += finding.value ? "reached " + describeMagnitude(*finding.value) + scale
                          : fmt::format("became {}{}", state, scale);
    if (fault.pass == StepPass::Forward && fault.replayed && !std::isfinite(*fault.replayed))
        return text + ", as it does in float32";
    if ((fault.isNan && !finding.value) || hasFloat32Range(fault.format)) return text;
    return fmt::format("{}; {} ends at {}", text, fault.format.name(), describeMagnitude(fault.format.largest()));
}

}  // namespace

std::optional<Cause> causeOfFault(const LoggedStep& step, const JobHeader& job) {
    if (!step.fault) {
        if (!step.record.skipped) return std::nullopt;
        const bool isLossFinite = std::isfinite(step.record.loss);
        return Cause{"",
                     isLossFinite ? StepPass::Backward : StepPass::Forward,
                     fmt::format("{} not finite, and the module that made it so was not seen",
                                 isLossFinite ? "a gradient was" : "the loss was"),
                     {mayBeScaleProbing(step, job) ? FindingKind::ScaleProbing : FindingKind::NotANumber}};
    }
    const Fault& fault = *step.fault;
    Finding finding = findingOf(fault, step, job);
    const bool isOfRank = fault.source != Fault::Source::Gradients && !fault.ranks.empty();
    if (isOfRank) finding.rank = fault.ranks.front();
    return Cause{fault.module, fault.pass,
                 (isOfRank ? describeRanks(fault.ranks, job.ranks) : "") + describeFault(fault, finding, step),
                 finding};
}

}  // namespace mantissa
