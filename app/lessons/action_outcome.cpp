#include "app/lessons/action_outcome.h"

#include <cmath>
#include <ranges>

#include "engine/numerics/number_representation.h"
#include "engine/numerics/running_sum.h"
#include "engine/ops/quantized_block.h"
#include "engine/runs/explain_run.h"

namespace mantissa {
namespace {

using NumberFormatter = std::function<std::string(double)>;

std::string formatPercent(double fraction) {
    return fmt::format("{:.1f}%", 100 * fraction);
}

std::string formatPoints(double fraction) {
    return fmt::format("{:.2f} points", 100 * fraction);
}

std::string formatStoredValue(double value) {
    if (!std::isfinite(value)) return std::isnan(value) ? "NaN" : value > 0 ? "infinity" : "minus infinity";
    constexpr double kLargestInFull = 1e6;
    if (value == std::round(value) && std::abs(value) < kLargestInFull) return describeMagnitude(value);
    return fmt::format("{:.{}g}", value, std::abs(value) < kLargestInFull && std::abs(value) > 1e-4 ? 9 : 4);
}

/// Adds measurements whose names start with one prefix, such as a variant's name: "float16" gives "float16.accuracy".
class MeasurementWriter {
public:
    MeasurementWriter(Measurements& measurements, std::string name)
        : measurements_(measurements), prefix_(std::move(name)) {}

    void add(const std::string& what, const std::string& text) const { measurements_[prefix_ + '.' + what] = {text}; }
    void add(const std::string& what, double number, const NumberFormatter& describe = describeMagnitude) const {
        measurements_[prefix_ + '.' + what] = {describe(number), number};
    }
    void addMean(const std::string& what, const std::vector<double>& numbers,
                 const NumberFormatter& describe = describeMagnitude) const {
        if (!numbers.empty()) add(what, meanOf(numbers), describe);
    }

private:
    Measurements& measurements_;
    std::string prefix_;
};

using RunValue = std::optional<double>;

void addScores(const MeasurementWriter& writer, const Comparison& comparison, const SeedGroup& group) {
    const bool isAccuracy = group.metricKind == MetricKind::Accuracy;
    writer.addMean(isAccuracy ? "accuracy" : "loss", group.scores, isAccuracy ? formatPercent : describeMagnitude);
    if (isAccuracy)
        writer.addMean("loss", comparison.collect(group, [&](const RunLog& run) {
            return finalMetric(run, "val_loss", group.isTwin);
        }));
    const NumberFormatter difference = isAccuracy ? formatPoints : describeMagnitude;
    if (group.scores.size() > 1) writer.add("spread", standardDeviationOf(group.scores), difference);
    if (group.gap) writer.add("gap", std::abs(group.gap->estimate), difference);
    writer.add("verdict", kDifferences.of(group.difference()));
    if (group.verdict) writer.add("safety", kSafeties.of(group.verdict->safety));
}

void addTrainingStatistics(const MeasurementWriter& writer, const Comparison& comparison, const SeedGroup& group) {
    const auto add = [&](const char* what, const std::function<RunValue(const RunLog&)>& of,
                         const NumberFormatter& describe = describeMagnitude) {
        writer.addMean(
            what,
            comparison.collect(group, [&](const RunLog& run) { return run.steps.empty() ? RunValue() : of(run); }),
            describe);
    };
    add("steps", [](const RunLog& run) { return run.totals.steps; });
    add("skips", [](const RunLog& run) { return run.totals.skippedSteps; });
    add(
        "skipped_share",
        [](const RunLog& run) {
            return static_cast<double>(run.totals.skippedSteps) / static_cast<double>(run.steps.size());
        },
        formatPercent);
    add("first_skips", [](const RunLog& run) {
        return std::ranges::find(run.steps, false, &StepRecord::skipped) - run.steps.begin();
    });
    add("scale", [](const RunLog& run) { return run.steps.back().lossScale; });
    add("divergence", [](const RunLog& run) { return run.steps.back().divergence; }, describePercent);
    add("lost_updates", [](const RunLog& run) { return run.steps.back().lostUpdates; }, formatPercent);
}

/// Adds the status, the cause of skips and the per-layer statistics. They come from one run, since a mean over seeds
/// would be meaningless.
void addDiagnostics(const MeasurementWriter& writer, const RunLog& run) {
    writer.add("status", kRunStatuses.of(run.totals.status));
    if (const std::optional<EventRecord> cause = explain(run).cause) {
        writer.add("cause", cause->message);
        writer.add("cause_layer", cause->layer);
        writer.add("cause_pass", cause->passName());
        writer.add("cause_step", static_cast<double>(cause->step));
        const Finding finding = cause->finding.value_or(Finding{});
        if (finding.value) writer.add("cause_value", std::abs(*finding.value));
    }
    for (const EventRecord& event : run.events) {
        if (!event.change || !event.change->policies) continue;
        const auto layers = std::views::keys(event.change->policies->overrides);
        writer.add("own_policies", shortList(std::vector(layers.begin(), layers.end())));
    }
    if (run.probes.empty()) return;
    for (const LayerStatistics& layer : run.probes.back().layers) {
        for (const Measure& measure : measures()) {
            if (const std::optional<double> value = measure.of(layer))
                writer.add(layer.layer + '.' + measure.key, *value,
                           [&](double number) { return measure.describe(number); });
        }
    }
}

}  // namespace

ActionOutcome evaluateAction(const ShowBlock& show) {
    const QuantizedBlock block = QuantizedBlock::of(show.numbers, show.recipe);
    ActionOutcome outcome{.table = {{"Value", "Element", "Stored as"}}};
    for (size_t i = 0; i < block.given.size(); ++i)
        outcome.table.push_back({fmt::format("{}", block.given[i]), fmt::format("{:g}", block.element(i)),
                                 fmt::format("{:g}", block.stored[i])});
    const MeasurementWriter writer(outcome.measurements, "block");
    writer.add("scale", block.scale, [&](double) { return block.describeScale(); });
    writer.add("first", block.stored.front(), formatStoredValue);
    writer.add("flushed", static_cast<double>(block.flushed));
    writer.add("saturated", static_cast<double>(block.saturated));
    writer.add("error", block.relativeError(), describePercent);
    return outcome;
}

ActionOutcome evaluateAction(const ShowNumber& show) {
    const double number = parseNumber(show.number);
    ActionOutcome outcome{.table = {{"Format", "Sign, exponent and mantissa", show.number + " is stored as"}}};
    for (const Format format : {kFloat32, kBfloat16, kFloat16, kFloat8E5m2, kFloat8E4m3}) {
        const MeasurementWriter writer(outcome.measurements, format.name());
        const double stored = roundTo(number, format);
        const Bits bits = bitsOf(stored, format);
        writer.add("stored", stored, formatStoredValue);
        writer.add("error", stored == number ? 0 : std::abs((stored - number) / number), describePercent);
        writer.add("largest", format.largest());
        writer.add("smallest", neighboursOf(0, format).above);
        outcome.table.push_back({format.name(), fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa),
                                 formatStoredValue(stored)});
    }
    return outcome;
}

ActionOutcome evaluateAction(const ShowSum& show) {
    RunningSum sum(show.format, parseNumber(show.start), parseNumber(show.addend));
    while (sum.additions() < show.times) sum.add();
    ActionOutcome outcome{.table = {{"Rounding", "Total in " + show.format.name()}}};
    const auto add = [&](const std::string& name, double total) {
        MeasurementWriter(outcome.measurements, name).add("total", total, formatStoredValue);
        outcome.table.push_back({name, formatStoredValue(total)});
    };
    add("exact", sum.exact());
    for (const auto& [mode, name] : kUpdateModes.entries) add(std::string(name), sum.total(mode));
    if (const std::optional<int64_t> count = sum.stalledAfter())
        MeasurementWriter(outcome.measurements, "nearest").add("stalls_after", static_cast<double>(*count));
    return outcome;
}

ActionOutcome measurePreview(std::shared_ptr<const Preview> preview) {
    ActionOutcome outcome;
    for (const auto& stage : std::span(preview->stages).subspan(1)) {
        const MeasurementWriter writer(outcome.measurements, stage->node);
        const PreviewStage::Levels levels = stage->levels.value_or(PreviewStage::Levels{});
        writer.add("largest_error", stage->differences.largest);
        writer.add("psnr", stage->psnr(), [](double psnr) { return fmt::format("{:.0f} dB", psnr); });
        writer.add("levels", static_cast<double>(levels.variant));
        writer.add("float32_levels", static_cast<double>(levels.reference));
    }
    outcome.preview = std::move(preview);
    return outcome;
}

ActionOutcome measureRuns(Store& store, const std::vector<int64_t>& ids) {
    std::vector<ComparedRun> runs(ids.size());
    std::ranges::transform(ids, runs.begin(), [&](int64_t id) { return ComparedRun::load(store, id); });
    const Comparison comparison(std::move(runs));
    ActionOutcome outcome{.table = resultsTable(comparison)};
    for (const SeedGroup& group : comparison.groups) {
        const MeasurementWriter writer(outcome.measurements,
                                       group.isTwin ? "twin" : comparison.firstRunOf(group).info.variant);
        addScores(writer, comparison, group);
        if (group.isTwin) continue;
        addTrainingStatistics(writer, comparison, group);
        addDiagnostics(writer, comparison.firstRunOf(group));
    }
    // Only the first seed of each group is plotted, since more curves would hide each other.
    std::vector<int64_t> plotted;
    for (const SeedGroup& group : comparison.groups) {
        if (!group.isTwin) plotted.push_back(comparison.firstRunOf(group).info.id);
    }
    outcome.runs = loadReportedRuns({store, plotted});
    return outcome;
}

}  // namespace mantissa
