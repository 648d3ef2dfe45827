#include "engine/diagnostics/verdict/verdict_message.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/diagnostics/remedies.h"
#include "engine/project/framework_notes.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

bool hasModestRatio(double own, double twin) {
    return std::abs((own - twin) / twin) < 1000;
}

std::string describeLossGap(const PairedFigure& loss) {
    std::string relative = describeRelativeLoss(loss.own, loss.twin);
    if (loss.own == loss.twin || !hasModestRatio(loss.own, loss.twin)) return relative;
    return fmt::format("{} ({} against {})", relative, describeQuantity(loss.own), describeQuantity(loss.twin));
}

std::string describeAnswers(const AnswerDivergence& answers) {
    std::vector<std::string> parts;
    if (answers.agreement)
        parts.push_back(fmt::format("{} of the answers agree with float32's", describePercent(*answers.agreement)));
    if (answers.agreement && answers.probabilityMoved > 0)
        parts.push_back(describePercent(answers.probabilityMoved) + " of the probability moves to other classes");
    if (answers.relativeError)
        parts.push_back(fmt::format("the predictions differ from float32's by {} of their spread",
                                    describePercent(*answers.relativeError)));
    return joined(parts, ", and ");
}

std::string describeNotFinite(std::span<const Evidence> runs) {
    const auto failures = std::ranges::count_if(runs, [](const Evidence& run) {
        return !run.failure.empty() || run.nonFiniteLosses > 0 || (run.scores && !std::isfinite(run.scores->loss));
    });
    const Evidence& run = runs.front();
    if (run.isInference) return "some predictions are not finite, where float32's are";
    if (runs.size() > 1)
        return fmt::format("with {} of {} seeds it fails or is not finite, unlike float32", failures, runs.size());
    if (run.scores && !std::isfinite(run.scores->loss))
        return fmt::format("the {} is not finite",
                           run.scores->isHeldOut ? "validation loss" : "loss in inference mode");
    if (!run.failure.empty()) return fmt::format("the run fails at step {}", run.steps);
    return fmt::format("the loss is not finite in {}", counted(run.nonFiniteLosses, "step"));
}

/// Returns the gravest finding and its remedy.
std::string causeAndRemedy(const Verdict& verdict, const Evidence& run) {
    for (const EventRecord& event : verdict.findings) {
        // The search for a cause comes at a run's end. Before that, the layer with the most error may be only a victim.
        if (event.finding && event.finding->kind == FindingKind::RoundingError && !run.isComplete)
            return event.message + " Let the run finish, or ask the advisor, to find the cause.";
        if (!event.finding || isPortabilityProblem(event.finding->kind)) continue;
        // The layer with the most error is seldom the only one that matters.
        const bool isAGuess = event.finding->kind == FindingKind::RoundingError &&
                              remedyKindOf(*event.finding, event.layer) != RemedyKind::AskAdvisor;
        return fmt::format("{} {}{}", event.message, remedyFor(*event.finding, event.layer),
                           isAGuess ? " If that is not enough, ask the advisor." : "");
    }
    return (run.failure.empty() ? "" : run.failure + ' ') + "Ask the advisor which layers to widen.";
}

const char* howElseToSettle(FindingKind kind) {
    using enum FindingKind;
    if (kind == LowHeadroom || kind == SlotUnderflow) return " Or settle it with more seeds.";
    return isForecast(kind) || kind == LostUpdates || kind == GradientUnderflow ? " Or settle it with more steps." : "";
}

std::string describeChance(const Verdict& verdict) {
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{}),
                       accuracy = verdict.accuracy.value_or(PairedFigure{});
    if (!loss.harm) return "One seed cannot tell that from chance";
    if (loss.harm->high > loss.allowed)
        return fmt::format("Chance leaves room for a gap from {:+.2g} to {:+.2g}, and the tolerance is {:.2g}",
                           loss.harm->low, loss.harm->high, loss.allowed);
    if (accuracy.harm && accuracy.harm->high > accuracy.allowed)
        return fmt::format("Chance leaves room for a fall in accuracy of {:.2g} points, and the tolerance is {:.2g}",
                           100 * accuracy.harm->high, 100 * accuracy.allowed);
    if (verdict.outputLoss && verdict.outputLoss->exceedsTolerance()) return "Chance may explain that";
    return "Too few answers were compared to tell whether more change than the tolerance allows";
}

/// Says which limit a safe result is within.
std::string describeLimit(const Verdict& verdict, const Evidence& run) {
    const PairedFigure loss = verdict.loss.value_or(PairedFigure{});
    if (run.isInference) return fmt::format("which a tolerance of {} allows", describePercent(verdict.tolerance));
    if (loss.own - loss.twin <= verdict.tolerance * std::abs(loss.twin))
        return "within the tolerance of " + describePercent(verdict.tolerance);
    return fmt::format(
        "but that gap is tiny beside the {:.3g} that a constant prediction scores. If it matters to you, "
        "lower the tolerance",
        run.scores.value_or(Scores{}).trivialLoss.value_or(0));
}

std::string describeUnjudgedJob(const Verdict& verdict, const Evidence& run) {
    const bool hasFault = std::ranges::any_of(verdict.findings, [](const EventRecord& event) {
        return event.finding && !isPortabilityProblem(event.finding->kind) &&
               event.finding->kind != FindingKind::RoundingError;
    });
    return "a watched job has no float32 twin, so harm cannot be ruled out. " +
           (hasFault ? causeAndRemedy(verdict, run)
                     : "To judge a policy, compare a job under it with one in float32, or ask the advisor.");
}

/// Returns what follows the verdict's heading.
std::string reasonAndNextStep(const Verdict& verdict, std::span<const Evidence> runs) {
    using enum Verdict::Reason;
    const Evidence& run = runs.front();
    const std::string result = describeResult(verdict, runs);
    switch (verdict.reason) {
        case NotFinite:
        case OverflowAhead:
        case Harm:
        case AnswersChange: return fmt::format("{}. {}", result, causeAndRemedy(verdict, run));
        case Float32Fails:
            return "float32 fails too, so precision is not the only fault. Look at the data" +
                   std::string(run.isInference ? ", and predict it to find the row." : " and the learning rate.");
        case NoTwin:
            if (run.isWatched) return describeUnjudgedJob(verdict, run);
            return "there is no float32 run to judge it by. Train it with a twin.";
        case NoScores:
            return run.isComplete ? "its last results could not be set beside float32's. Train it again."
                                  : result + ". Resume it, or let it finish.";
        case NothingLearnt:
            if (!run.scores || !run.scores->trivialLoss)
                return result + ", but what a constant prediction scores is not known, so float32 may not have learnt.";
            return fmt::format(
                "float32 itself does little or no better than a constant prediction (a loss of {:.4g} against {:.4g}), "
                "so there is nothing for rounding to spoil. Train for more steps, or if it overfits, for fewer or on "
                "more data.",
                run.scores->twinLoss.value_or(0), *run.scores->trivialLoss);
        case StoppedEarly:
            return result + ", but early stopping ended it while float32 was still improving. Give it more patience.";
        case OpenFinding:
            return fmt::format("{}, but a finding is still open. {}{}", result, causeAndRemedy(verdict, run),
                               howElseToSettle(verdict.findings.front().finding.value_or(Finding{}).kind));
        case UnmeasuredRange:
            return result + ", but nothing measured how near its values come to overflowing. Train it with probes.";
        case Chance:
            return fmt::format("{}. {}. {}", result, describeChance(verdict),
                               run.isInference
                                   ? "Give it more rows."
                                   : fmt::format("It would take {} seeds or more to settle it.", verdict.seedsNeeded));
        case Unfinished:
            if (run.isInference)
                return fmt::format("{}, but only {} of {} rows were tried.", result, run.steps, run.plannedSteps);
            return fmt::format("{}, and no range is on course to run out. That holds for {} of its {} steps so far.",
                               result, run.steps, run.plannedSteps);
        case WithinTolerance: break;
    }
    std::string text = fmt::format("{}, {}.", result, describeLimit(verdict, run));
    for (const EventRecord& event : verdict.findings) {
        if (event.finding && isForecast(event.finding->kind)) text += " A longer run may not be. " + event.message;
    }
    return text;
}

}  // namespace

std::string describeRelativeLoss(double own, double twin) {
    if (own == twin) return "equals float32's";
    if (!hasModestRatio(own, twin))
        return fmt::format("is {} against {} in float32", describeQuantity(own), describeQuantity(twin));
    const double gap = (own - twin) / std::abs(twin);
    if (gap >= 1 && twin > 0) return fmt::format("is {:.3g} times float32's", 1 + gap);
    return fmt::format("is {} {} float32's", describePercent(std::abs(gap)), gap < 0 ? "below" : "above");
}

std::string composeBrief(const Verdict& verdict, std::span<const Evidence> runs) {
    using enum Verdict::Reason;
    const Verdict::Reason reason = verdict.reason;
    if (reason == NoTwin) return "there is no float32 run to judge it by";
    if (reason == NothingLearnt) return "float32 has not been seen to beat a constant prediction";
    if (!verdict.loss || reason == NotFinite || reason == OverflowAhead || reason == AnswersChange ||
        reason == Float32Fails)
        return describeResult(verdict, runs);
    std::string text = "the loss " + describeRelativeLoss(verdict.loss->own, verdict.loss->twin);
    if (const auto& accuracy = verdict.accuracy; accuracy && accuracy->twin - accuracy->own > accuracy->allowed)
        text += fmt::format(", and the accuracy {:.1f} points lower", 100 * (accuracy->twin - accuracy->own));
    if (const auto& output = verdict.outputLoss; output && output->exceedsTolerance())
        text += fmt::format(", and that of {} {}", verdict.output, describeRelativeLoss(output->own, output->twin));
    switch (reason) {
        case Harm: return text;
        case WithinTolerance: return text + ", within the tolerance";
        case Chance:
            return text + (verdict.loss->harm && verdict.loss->harm->high <= verdict.loss->allowed
                               ? ", but chance leaves room for other harm"
                               : ", and chance leaves it open");
        case OpenFinding: return text + ", but a finding is open";
        case StoppedEarly: return text + ", but it stopped before float32 would have";
        case UnmeasuredRange: return text + ", but its ranges were not probed";
        default: return text + " so far";
    }
}

std::string describeResult(const Verdict& verdict, std::span<const Evidence> runs) {
    const Evidence& run = runs.front();
    if (verdict.reason == Verdict::Reason::NotFinite) return describeNotFinite(runs);
    if (verdict.reason == Verdict::Reason::Float32Fails) return "float32 fails too";
    if (verdict.reason == Verdict::Reason::OverflowAhead) return "a range is on course to run out before the run ends";
    if (verdict.answers && run.isInference)
        return fmt::format("on {}, {}", counted(run.steps, "row"), describeAnswers(*verdict.answers));
    if (verdict.answers && verdict.reason == Verdict::Reason::AnswersChange)
        return fmt::format("on the same weights, {} of its answers clearly differ from float32's",
                           describePercent(verdict.answers->clearChanges));
    if (!verdict.loss || !run.scores)
        return fmt::format("it has no result after {} of its {}", run.steps, counted(run.plannedSteps, "step"));
    std::string text =
        fmt::format("after {}{}, the {} {}", counted(run.scores->step, "step"),
                    runs.size() > 1 ? fmt::format(" and over {} seeds", runs.size()) : "",
                    run.scores->isHeldOut ? "validation loss" : "loss on training rows, as none are held out,",
                    describeLossGap(*verdict.loss));
    if (const auto& accuracy = verdict.accuracy; accuracy && accuracy->twin - accuracy->own > accuracy->allowed)
        text += fmt::format(", and the accuracy is {:.3f} against {:.3f}", accuracy->own, accuracy->twin);
    if (verdict.outputLoss && verdict.outputLoss->exceedsTolerance())
        text += fmt::format(", and the loss on {} alone {}", verdict.output, describeLossGap(*verdict.outputLoss));
    return text;
}

std::string composeMessage(const Verdict& verdict, std::span<const Evidence> runs) {
    std::string heading = kSafeties.of(verdict.safety);
    heading.front() = static_cast<char>(heading.front() - 'a' + 'A');
    return fmt::format("{}{} {}: {}", heading, runs.front().isInference ? " for inference" : "",
                       describeScope(runs.front().framework), reasonAndNextStep(verdict, runs));
}

std::string describeDivergence(const Evidence& run) {
    std::vector<std::string> sentences;
    if (const auto& answers = run.fromTwin; answers && answers->agreement) {
        sentences.push_back(fmt::format("In a sample of {}, {} agree with the twin's, at a KL divergence of {:.2g}.",
                                        counted(answers->answers, "answer"), describePercent(*answers->agreement),
                                        answers->kl.value_or(0)));
    } else if (answers && answers->relativeError) {
        sentences.push_back(fmt::format("Its predictions differ from the twin's by {} of their spread.",
                                        describePercent(*answers->relativeError)));
    }
    if (run.drift && run.failure.empty())
        sentences.push_back(
            fmt::format("At step {} its weights had diverged by {:.2g}, and those of the nudged twin by {:.2g}.",
                        run.drift->step, run.drift->divergence, run.drift->nudged));
    return joined(sentences, " ");
}

}  // namespace mantissa
