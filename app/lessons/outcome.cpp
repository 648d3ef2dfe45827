#include "app/lessons/outcome.h"

#include <cmath>
#include <ranges>

#include "engine/numerics/number_representation.h"
#include "engine/numerics/running_sum.h"
#include "engine/runs/explanation.h"

namespace mantissa {
namespace {

using Describe = std::function<std::string(double)>;

std::string asPercent(double share) {
    return fmt::format("{:.1f}%", 100 * share);
}

std::string asPoints(double share) {
    return fmt::format("{:.2f} points", 100 * share);
}

std::string asStored(double value) {
    if (!std::isfinite(value)) return std::isnan(value) ? "NaN" : value > 0 ? "infinity" : "minus infinity";
    constexpr double kLargestInFull = 1e6;
    if (value == std::round(value) && std::abs(value) < kLargestInFull) return describeMagnitude(value);
    return fmt::format("{:.{}g}", value, std::abs(value) < kLargestInFull && std::abs(value) > 1e-4 ? 9 : 4);
}

/// Adds the figures of one subject.
class Subject {
public:
    Subject(Figures& figures, std::string name) : figures_(figures), name_(std::move(name)) {}

    void add(const std::string& what, const std::string& words) const { figures_[name_ + '.' + what] = {words}; }
    void add(const std::string& what, double number, const Describe& describe = describeMagnitude) const {
        figures_[name_ + '.' + what] = {describe(number), number};
    }
    void addMean(const std::string& what, const std::vector<double>& numbers,
                 const Describe& describe = describeMagnitude) const {
        if (!numbers.empty()) add(what, meanOf(numbers), describe);
    }

private:
    Figures& figures_;
    std::string name_;
};

using OfRun = std::optional<double>;

void addResults(const Subject& subject, const Comparison& comparison, const Group& group) {
    const bool isAccuracy = group.metricKind == MetricKind::Accuracy;
    subject.addMean(isAccuracy ? "accuracy" : "loss", group.scores, isAccuracy ? asPercent : describeMagnitude);
    if (isAccuracy)
        subject.addMean("loss", comparison.gather(group, [&](const RunLog& run) {
            return finalMetric(run, "val_loss", group.isTwin);
        }));
    const Describe difference = isAccuracy ? asPoints : describeMagnitude;
    if (group.scores.size() > 1) subject.add("spread", spreadOf(group.scores), difference);
    if (group.gap) subject.add("gap", std::abs(group.gap->size), difference);
    subject.add("verdict", kJudgements.of(group.judgement));
}

void addTraining(const Subject& subject, const Comparison& comparison, const Group& group) {
    const auto add = [&](const char* what, const std::function<OfRun(const RunLog&)>& of,
                         const Describe& describe = describeMagnitude) {
        subject.addMean(
            what, comparison.gather(group, [&](const RunLog& run) { return run.steps.empty() ? OfRun() : of(run); }),
            describe);
    };
    add("steps", [](const RunLog& run) { return run.tally.steps; });
    add("skips", [](const RunLog& run) { return run.tally.skippedSteps; });
    add(
        "skipped_share",
        [](const RunLog& run) {
            return static_cast<double>(run.tally.skippedSteps) / static_cast<double>(run.steps.size());
        },
        asPercent);
    add("first_skips", [](const RunLog& run) {
        return std::ranges::find(run.steps, false, &StepRecord::skipped) - run.steps.begin();
    });
    add("scale", [](const RunLog& run) { return run.steps.back().lossScale; });
    add("divergence", [](const RunLog& run) { return run.steps.back().divergence; }, describeShare);
    add("lost_updates", [](const RunLog& run) { return run.steps.back().lostUpdates; }, asPercent);
}

/// Of one run, since their mean would tell nothing.
void addInsight(const Subject& subject, const RunLog& run) {
    subject.add("status", kRunStatuses.of(run.tally.status));
    if (const std::optional<EventRecord> cause = explain(run).cause) {
        subject.add("cause", cause->message);
        subject.add("cause_layer", cause->layer);
        subject.add("cause_pass", cause->passName());
        subject.add("cause_step", static_cast<double>(cause->step));
        const Finding finding = cause->finding.value_or(Finding{});
        if (finding.value) subject.add("cause_value", std::abs(*finding.value));
    }
    for (const EventRecord& event : run.events) {
        if (!event.change || !event.change->policies) continue;
        const auto layers = std::views::keys(event.change->policies->overrides);
        subject.add("own_policies", shortList(std::vector(layers.begin(), layers.end())));
    }
    if (run.probes.empty()) return;
    for (const LayerFigures& layer : run.probes.back().layers) {
        for (const Measure& measure : measures()) {
            if (const std::optional<double> value = measure.of(layer))
                subject.add(layer.layer + '.' + measure.key, *value,
                            [&](double number) { return measure.describe(number); });
        }
    }
}

}  // namespace

Outcome outcomeOf(const ShowNumber& show) {
    const double number = parseNumber(show.number);
    Outcome outcome{.table = {{"Format", "Sign, exponent and mantissa", show.number + " is stored as"}}};
    for (const Format format : {kFloat32, kBfloat16, kFloat16, kFloat8E5m2, kFloat8E4m3}) {
        const Subject subject(outcome.figures, format.name());
        const double stored = roundTo(number, format);
        const Bits bits = bitsOf(stored, format);
        subject.add("stored", stored, asStored);
        subject.add("error", stored == number ? 0 : std::abs((stored - number) / number), describeShare);
        subject.add("largest", format.largest());
        subject.add("smallest", neighboursOf(0, format).above);
        outcome.table.push_back(
            {format.name(), fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa), asStored(stored)});
    }
    return outcome;
}

Outcome outcomeOf(const ShowSum& show) {
    RunningSum sum(show.format, parseNumber(show.start), parseNumber(show.addend));
    while (sum.additions() < show.times) sum.add();
    Outcome outcome{.table = {{"Rounding", "Total in " + show.format.name()}}};
    const auto add = [&](const std::string& name, double total) {
        Subject(outcome.figures, name).add("total", total, asStored);
        outcome.table.push_back({name, asStored(total)});
    };
    add("exact", sum.exact());
    for (const auto& [mode, name] : kUpdateModes.entries) add(std::string(name), sum.total(mode));
    if (const std::optional<int64_t> count = sum.stalledAfter())
        Subject(outcome.figures, "nearest").add("stalls_after", static_cast<double>(*count));
    return outcome;
}

Outcome outcomeOf(std::shared_ptr<const Preview> preview) {
    Outcome outcome;
    for (const auto& stage : std::span(preview->stages).subspan(1)) {
        const Subject subject(outcome.figures, stage->node);
        const PreviewStage::Levels levels = stage->levels.value_or(PreviewStage::Levels{});
        subject.add("largest_error", stage->differences.largest);
        subject.add("psnr", stage->psnr(), [](double psnr) { return fmt::format("{:.0f} dB", psnr); });
        subject.add("levels", static_cast<double>(levels.variant));
        subject.add("float32_levels", static_cast<double>(levels.reference));
    }
    outcome.preview = std::move(preview);
    return outcome;
}

Outcome outcomeOfRuns(Store& store, const std::vector<int64_t>& ids) {
    std::vector<ComparedRun> runs(ids.size());
    std::ranges::transform(ids, runs.begin(), [&](int64_t id) { return ComparedRun::load(store, id); });
    const Comparison comparison(std::move(runs));
    Outcome outcome{.table = figuresTable(comparison)};
    for (const Group& group : comparison.groups) {
        const Subject subject(outcome.figures, group.isTwin ? "twin" : comparison.firstOf(group).info.variant);
        addResults(subject, comparison, group);
        if (group.isTwin) continue;
        addTraining(subject, comparison, group);
        addInsight(subject, comparison.firstOf(group));
    }
    // The curves of many seeds would hide each other.
    std::vector<int64_t> drawn;
    for (const Group& group : comparison.groups) {
        if (!group.isTwin) drawn.push_back(comparison.firstOf(group).info.id);
    }
    outcome.runs = digestsOf({store, drawn});
    return outcome;
}

}  // namespace mantissa
