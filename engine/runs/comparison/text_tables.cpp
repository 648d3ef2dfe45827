#include "engine/runs/comparison/text_tables.h"

#include <algorithm>
#include <set>

#include "engine/diagnostics/memory_use.h"
#include "engine/project/framework_notes.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa {
namespace {

constexpr const char* kNone = "-";

std::string meanAndSpread(const std::vector<double>& values) {
    if (values.empty()) return kNone;
    std::string mean = describeQuantity(meanOf(values));
    if (values.size() == 1) return mean;
    const double spread = standardDeviationOf(values);
    return fmt::format("{} ± {}", mean, spread < 99.5 ? fmt::format("{:.2g}", spread) : describeMagnitude(spread));
}

/// A group's results apart from its metrics. Each list has a value for each seed.
struct GroupResults {
    std::vector<double> divergence, agreement, skips, milliseconds, memory;
    bool isEmulated;

    GroupResults(const Comparison& comparison, const SeedGroup& group) {
        using OptionalValue = std::optional<double>;
        const bool twin = group.isTwin;
        divergence = comparison.collect(group, [=](const RunLog& run) {
            return twin || run.steps.empty() ? OptionalValue() : run.steps.back().divergence;
        });
        agreement = comparison.collect(group, [=](const RunLog& run) {
            const auto& evidence = run.totals.evidence;
            return twin || !evidence || !evidence->fromTwin ? OptionalValue() : evidence->fromTwin->agreement;
        });
        skips = comparison.collect(
            group, [=](const RunLog& run) { return twin ? 0 : static_cast<double>(run.totals.skippedSteps); });
        milliseconds = comparison.collect(
            group, [=](const RunLog& run) { return twin ? run.totals.twinMilliseconds : run.totals.ownMilliseconds; });
        memory =
            comparison.collect(group, [=](const RunLog& run) { return twin ? run.info.twinMemory : run.info.memory; });
        isEmulated = !twin && comparison.firstRunOf(group).info.arithmetic.isAnyEmulated();
    }
};

std::vector<std::string> metricNames(const Comparison& comparison) {
    std::vector<std::string> names;
    const auto add = [&](const std::string& name) {
        if (std::ranges::count(names, name) == 0) names.push_back(name);
    };
    for (const ComparedRun& run : comparison.runs) {
        if (run.log.validations.empty()) continue;
        for (const Metric& metric : run.log.validations.back().metrics) add(metric.name());
    }
    for (const SeedGroup& group : comparison.groups) {
        if (!group.scores.empty()) add(group.metric);
    }
    return names;
}

std::vector<double> valuesOf(const Comparison& comparison, const SeedGroup& group, const std::string& metric) {
    if (metric == group.metric) return group.scores;
    return comparison.collect(group, [&](const RunLog& run) {
        return run.totals.status == RunStatus::Failed ? std::nullopt : finalMetric(run, metric, group.isTwin);
    });
}

std::string statusOf(const Comparison& comparison, const SeedGroup& group) {
    if (group.isTwin && group.scores.size() < group.runs.size()) return kRunStatuses.of(RunStatus::Failed);
    std::map<RunStatus, int> counts;
    for (const size_t run : group.runs) ++counts[comparison.runs[run].log.totals.status];
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [status, count] : counts)
        parts.push_back(
            fmt::format("{}{}", counts.size() == 1 ? "" : fmt::format("{} ", count), kRunStatuses.of(status)));
    return joined(parts);
}

}  // namespace

TextTable resultsTable(const Comparison& comparison) {
    const std::vector<std::string> metrics = metricNames(comparison);
    TextTable table{{"Variant", "Seeds", "Difference", "Safety"}};
    table[0].insert(table[0].end(), metrics.begin(), metrics.end());
    table[0].insert(table[0].end(), {"Divergence", "Skips", "Step time", "Memory", "Status", "Runs"});
    for (const SeedGroup& group : comparison.groups) {
        std::vector<std::string> row{group.name, std::to_string(group.runs.size()), kDifferences.of(group.difference()),
                                     group.verdict ? kSafeties.of(group.verdict->safety) : kNone};
        for (const std::string& metric : metrics) row.push_back(meanAndSpread(valuesOf(comparison, group, metric)));
        std::vector<std::string> ids;
        ids.reserve(group.runs.size());
        for (const size_t run : group.runs) ids.push_back(std::to_string(comparison.runs[run].log.info.id));
        const GroupResults results(comparison, group);
        row.insert(row.end(), {results.divergence.empty() ? kNone : describeMagnitude(meanOf(results.divergence)),
                               describeMagnitude(meanOf(results.skips)),
                               results.milliseconds.empty()
                                   ? kNone
                                   : fmt::format("{} ms{}", describeMagnitude(meanOf(results.milliseconds)),
                                                 results.isEmulated ? " (emulated)" : ""),
                               results.memory.empty() ? kNone : describeBytes(meanOf(results.memory)),
                               statusOf(comparison, group), group.isTwin ? kNone : shortList(ids)});
        table.push_back(std::move(row));
    }
    return table;
}

JsonFields groupFields(const Comparison& comparison, const SeedGroup& group) {
    Value::List ids;
    for (const size_t run : group.runs) ids.emplace_back(comparison.runs[run].log.info.id);
    JsonFields fields{{"variant", group.key},
                      {"policy", group.isTwin ? Policy{}.name() : comparison.firstRunOf(group).info.policy.describe()},
                      {"framework", kFrameworks.of(comparison.firstRunOf(group).info.policy.framework)},
                      {"twin", group.isTwin},
                      {"runs", ids},
                      {"seeds", int64_t{std::ssize(ids)}},
                      {"status", statusOf(comparison, group)}};
    if (!group.isTwin) addChanges(fields, comparison.firstRunOf(group).info);
    Value::List repeats;
    for (const size_t run : group.repeats) repeats.emplace_back(comparison.runs[run].log.info.id);
    if (!repeats.empty()) fields.emplace_back("repeats", repeats);
    const auto addMean = [&](const std::string& key, const std::vector<double>& values) {
        if (!values.empty()) fields.emplace_back(key, meanOf(values));
    };
    for (const std::string& metric : metricNames(comparison)) addMean(metric, valuesOf(comparison, group, metric));
    const GroupResults results(comparison, group);
    addMean("divergence", results.divergence);
    addMean("agreement", results.agreement);
    addMean("skipped_steps", results.skips);
    addMean("step_ms", results.milliseconds);
    fields.emplace_back("emulated", results.isEmulated);
    addMean("memory_bytes", results.memory);
    fields.insert(fields.end(), {{"metric", group.metric}, {"verdict", kDifferences.of(group.difference())}});
    if (group.gap)
        fields.insert(fields.end(), {{"gap", group.gap->estimate},
                                     {"interval", Value::List{group.gap->low, group.gap->high}},
                                     {"spread", group.spread}});
    if (group.verdict) addVerdict(fields, *group.verdict);
    if (!group.message.empty()) fields.emplace_back("message", group.message);
    return fields;
}

std::string describeFrameworks(const Comparison& comparison) {
    const std::set<Framework> frameworks = comparison.frameworks();
    if (frameworks.size() == 1) return describeFramework(*frameworks.begin());
    return fmt::format(
        "Each run is judged against float32 under its own framework.{}",
        frameworks.contains(Framework::Ideal) ? " The framework ideal speaks for neither Keras nor PyTorch." : "");
}

std::string describeRepeats(const Comparison& comparison) {
    std::vector<std::string> ids;
    for (const SeedGroup& group : comparison.groups) {
        for (const size_t run : group.repeats) ids.push_back(std::to_string(comparison.runs[run].log.info.id));
    }
    if (ids.empty()) return "";
    return fmt::format("Not counted, for having the seed, the settings and the data of another: {}{}.",
                       ids.size() == 1 ? "run " : "runs ", shortList(ids));
}

TextTable settingsTable(const Comparison& comparison) {
    TextTable table{{"Setting"}};
    std::vector<std::map<std::string, std::string>> columns;
    std::set<std::string> keys;
    for (const SeedGroup& group : comparison.groups) {
        if (group.isTwin) continue;
        table[0].push_back(group.name);
        auto& settings = columns.emplace_back(comparison.runs[group.runs.front()].settings);
        std::vector<std::string> seeds, changes;
        seeds.reserve(group.runs.size());
        for (const size_t run : group.runs) seeds.push_back(comparison.runs[run].settings.at("training.seed"));
        for (const EventRecord& event : comparison.firstRunOf(group).events) {
            if (event.changesRun()) changes.push_back(std::to_string(event.step));
        }
        settings["training.seed"] = shortList(seeds);
        settings["back end"] = comparison.firstRunOf(group).info.backend;
        if (!changes.empty()) settings["changed after step"] = shortList(changes);
        for (const auto& entry : settings) keys.insert(entry.first);
    }
    for (const std::string& key : keys) {
        std::vector<std::string> row{key};
        for (const auto& settings : columns) row.push_back(settings.contains(key) ? settings.at(key) : "(not set)");
        if (std::count(row.begin() + 1, row.end(), row.back()) < std::ssize(columns)) table.push_back(std::move(row));
    }
    return table;
}

LayerComparison::LayerComparison(const Comparison& comparison, const Measure& measure) {
    std::vector<std::map<std::string, std::vector<double>>> found;
    std::set<std::string> seen;
    for (const SeedGroup& group : comparison.groups) {
        if (group.isTwin || comparison.firstRunOf(group).probes.empty()) continue;
        groups.push_back(&group);
        auto& byLayer = found.emplace_back();
        for (const size_t run : group.runs) {
            const RunLog& log = comparison.runs[run].log;
            for (const ProbeRecord& probe : log.probes) {
                const auto step = std::ranges::lower_bound(log.steps, probe.step, {}, &StepRecord::step);
                if (step == log.steps.end() || step->skipped) continue;
                for (const LayerStatistics& layer : probe.layers) {
                    const std::optional<double> value = measure.of(layer);
                    if (value && seen.insert(layer.layer).second) layers.push_back(layer.layer);
                    if (value) byLayer[layer.layer].push_back(*value);
                }
            }
        }
    }
    for (const std::string& layer : layers) {
        auto& row = values.emplace_back();
        for (const auto& byLayer : found)
            row.push_back(byLayer.contains(layer) ? std::optional(meanOf(byLayer.at(layer))) : std::nullopt);
    }
}

TextTable LayerComparison::table(const Measure& measure) const {
    TextTable rows{{"Layer"}};
    for (const SeedGroup* group : groups) rows[0].push_back(group->name);
    for (size_t layer = 0; layer < layers.size(); ++layer) {
        rows.push_back({layers[layer]});
        for (const std::optional<double>& value : values[layer])
            rows.back().push_back(value ? measure.describe(*value) : kNone);
    }
    return rows;
}

TextTable probeTable(std::span<const LayerStatistics* const> layers) {
    TextTable table{{"Layer"}};
    for (const LayerStatistics* layer : layers) table.push_back({layer->layer});
    for (const Measure& measure : measures()) {
        const auto isNonZero = [&](const LayerStatistics* layer) { return measure.of(*layer).value_or(0) != 0; };
        if (std::ranges::none_of(layers, isNonZero)) continue;
        table[0].emplace_back(measure.key);
        for (size_t row = 1; const LayerStatistics* layer : layers) {
            const std::optional<double> value = measure.of(*layer);
            table[row++].push_back(value ? measure.describe(*value) : kNone);
        }
    }
    return table;
}

JsonFields layerFields(const LayerStatistics& layer) {
    JsonFields fields{{"layer", layer.layer}, {"policy", layer.policy.name()}};
    for (const Measure& measure : measures()) {
        if (const std::optional<double> value = measure.of(layer)) fields.emplace_back(measure.key, *value);
    }
    for (const auto& [key, exponents] :
         {std::pair{"outputs", &layer.outputs}, {"gradients", &layer.gradients}, {"updates", &layer.updates}}) {
        if (exponents->empty()) continue;
        fields.emplace_back(key, Config{{"lowest_exponent", exponents->lowest},
                                        {"counts", Value::List(exponents->counts.begin(), exponents->counts.end())},
                                        {"zeros", exponents->zeros},
                                        {"not_finite", exponents->notFinite}});
    }
    return fields;
}

TextTable timeTable(const StepProfile& profile, const StepProfile& float32) {
    TextTable table{{"Milliseconds", "Forward", "Backward", "Casts", "Update",
                     profile.emulated.empty() ? "Total" : "Emulated", "Float32"}};
    const auto addRow = [&](const std::string& name, const LayerTime& own, const LayerTime& inFloat32) {
        table.push_back({name});
        for (const double time : {own.forward, own.backward, own.casts, own.update, own.total(), inFloat32.total()})
            table.back().push_back(time == 0 ? kNone : fmt::format("{:.3f}", time));
    };
    for (size_t i = 0; i < profile.layers.size(); ++i)
        addRow(profile.layers[i].layer, profile.layers[i], float32.layers.at(i));
    addRow("Whole step", profile.sum(), float32.sum());
    return table;
}

}  // namespace mantissa
