#include "engine/runs/comparison/comparison.h"

#include <algorithm>

#include "engine/io/array_digest.h"
#include "engine/io/json.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

using SettingsByPath = std::map<std::string, std::string>;

constexpr const char* kSeedKey = "training.seed";
constexpr const char* kFrameworkKey = "framework";
constexpr const char* kTrainingLoss = "loss";
/// The prefixes of settings that change no result, or that follow from the data or the weights.
constexpr std::array kIgnoredSettings{"model.offsets.", "training.probe_every", "data.coding.", "data.vocabulary.",
                                      "data.classes"};

/// Adds each leaf of a JSON value under its dotted path. A list's objects go by their names, or else their indices.
void flatten(const Value& value, const std::string& path, SettingsByPath& settings) {
    const auto childPath = [&](const std::string& key) { return path.empty() ? key : path + '.' + key; };
    const auto hasMembers = [](const Value& item) { return item.is<Config>(); };
    if (value.is<Config>()) {
        for (const auto& [key, member] : value.as<Config>()) flatten(member, childPath(key), settings);
    } else if (value.is<Value::List>() && std::ranges::any_of(value.as<Value::List>(), hasMembers)) {
        for (size_t i = 0; const Value& item : value.as<Value::List>()) {
            const Value name = item.is<Config>() ? JsonCursor(item)["name"].value() : Value();
            flatten(item, childPath(name.is<std::string>() ? name.as<std::string>() : std::to_string(i)), settings);
            ++i;
        }
    } else {
        const std::string line = jsonLine({{"", value}});
        const size_t start = line.find(':') + 1;
        const std::string json = line.substr(start, line.size() - start - 1);
        settings[path] = value.is<std::string>() ? value.as<std::string>() : json.substr(json.find_first_not_of(' '));
    }
}

bool isSharedWithTwin(const std::string& key) {
    return key == kFrameworkKey || key.starts_with("model.") || key.starts_with("data.") ||
           key.starts_with("training.");
}

/// Returns the settings that must be equal for two runs, or their twins, to be in the same group.
SettingsByPath groupKey(const ComparedRun& run, bool ofTwin) {
    SettingsByPath key = run.settings;
    key.erase(kSeedKey);
    for (const char* const path : {"data.path", "data.validation_path", "model.weights"}) {
        if (run.hasFullDataDigest) key.erase(path);
    }
    if (ofTwin) std::erase_if(key, [](const auto& entry) { return !isSharedWithTwin(entry.first); });
    const RunLog& log = run.log;
    if (!ofTwin) key.insert({{"name", log.info.variant}, {"backend", log.info.backend}});
    // The twin follows only changes of the learning rate.
    const auto changesRate = [](const EventRecord& event) { return event.change && event.change->learningRate; };
    if (ofTwin ? std::ranges::any_of(log.events, changesRate) : log.wasChanged())
        key["changed"] = std::to_string(ofTwin ? log.info.experiment : log.info.id);
    if (log.totals.status != RunStatus::Finished && log.totals.status != RunStatus::Failed)
        key["steps"] = std::to_string(log.totals.steps);
    return key;
}

std::optional<double> scoreOf(const RunLog& run, const std::string& metric, bool ofTwin) {
    if (run.totals.status == RunStatus::Failed) return std::nullopt;
    if (metric != kTrainingLoss) return finalMetric(run, metric, ofTwin);
    std::vector<double> losses;
    for (const StepRecord& step : std::span(run.steps).last((run.steps.size() + 9) / 10)) {
        if (ofTwin || !step.skipped) losses.push_back(ofTwin ? step.twinLoss.value_or(NAN) : step.loss);
    }
    return losses.empty() ? std::nullopt : std::optional(meanOf(losses));
}

std::string formatScore(double value) {
    return fmt::format("{:.4g}", value);
}

std::string formatSigned(double value) {
    return value == 0 ? "0" : fmt::format("{:+.2g}", value);
}

/// Sets the group's verdict, message and gap. `baseline` is not read if one of the group's runs failed.
void judge(SeedGroup& group, const SeedGroup& baseline) {
    const auto decide = [&](Verdict verdict, const std::string& predicate) {
        group.verdict = verdict;
        group.message = group.name + predicate;
    };
    const size_t failures = group.runs.size() - group.scores.size();
    if (failures > 0)
        return decide(Verdict::Worse, fmt::format(" is worse than float32: it failed {}where float32 did not.",
                                                  group.runs.size() == 1 ? ""
                                                                         : fmt::format("with {} of {} seeds ", failures,
                                                                                       group.runs.size())));
    const double own = meanOf(group.scores), theirs = meanOf(baseline.scores);
    const std::string scores = fmt::format("{} {} against {}", group.metric, formatScore(own), formatScore(theirs));
    if (group.scores.size() < 2 || baseline.scores.size() < 2)
        return decide(
            Verdict::Unknown,
            fmt::format(" has {} in float32. One seed cannot tell a gap from chance: repeat it over seeds.", scores));
    const Gap gap = group.gap.emplace(gapBetween(group.scores, baseline.scores));
    if (gap.spread == 0 && gap.size != 0)
        return decide(
            Verdict::Unknown,
            fmt::format(" has {} in float32, but every seed gave the same, so there is no spread to judge by.",
                        scores));
    const bool isBetter = (gap.size > 0) == higherIsBetter(group.metricKind);
    const Verdict verdict = !gap.isSignificant() ? Verdict::NoDifferent : isBetter ? Verdict::Better : Verdict::Worse;
    const char* againstSpread = gap.isSignificant()                ? "which exceeds"
                                : std::abs(gap.size) <= gap.spread ? "within"
                                                                   : "which so few seeds cannot tell from";
    decide(
        verdict,
        fmt::format(" is {} {} float32: {} over {} seeds. The gap is {} (95% interval {} to {}), {} the spread "
                    "between seeds, {:.2g}.",
                    kVerdicts.of(verdict), gap.isSignificant() ? "than" : "from", scores, group.scores.size(),
                    formatSigned(gap.size), formatSigned(gap.low), formatSigned(gap.high), againstSpread, gap.spread));
}

/// Whether the run has a twin whose losses were still finite when the run ended.
bool twinStayedFinite(const RunLog& run) {
    if (!run.info.hasTwin || run.steps.empty() || !std::isfinite(run.steps.back().twinLoss.value_or(NAN))) return false;
    return run.validations.empty() || std::isfinite(finalMetric(run, "val_loss", true).value_or(NAN));
}

/// Chooses the group's metric, and fills in its scores. Failed runs get no score, so they do not affect the choice.
void score(SeedGroup& group, const std::vector<ComparedRun>& runs) {
    group.metric = kTrainingLoss;
    for (const size_t run : group.runs) {
        const RunLog& log = runs[run].log;
        if (log.validations.empty() || log.totals.status == RunStatus::Failed) continue;
        const Metric& headline = headlineMetric(log.validations.back());
        group.metric = headline.name();
        group.metricKind = headline.kind;
    }
    for (const size_t run : group.runs) {
        const std::optional<double> value = scoreOf(runs[run].log, group.metric, group.isTwin);
        if (value && std::isfinite(*value)) group.scores.push_back(*value);
    }
}

void addGroups(const std::vector<ComparedRun>& runs, bool ofTwins, std::vector<SeedGroup>& groups) {
    std::map<SettingsByPath, size_t> groupIndices;
    for (size_t i = 0; i < runs.size(); ++i) {
        const RunLog& log = runs[i].log;
        if (ofTwins && (!log.info.hasTwin || log.totals.status == RunStatus::Failed)) continue;
        SettingsByPath key = groupKey(runs[i], ofTwins);
        const auto findOrAddGroup = [&] {
            const auto [entry, isNew] = groupIndices.emplace(key, groups.size());
            if (isNew) groups.push_back({ofTwins ? "float32 twin" : log.info.label(), ofTwins});
            return entry->second;
        };
        const size_t groupIndex = findOrAddGroup();
        SeedGroup* const group = &groups[groupIndex];
        const auto sameSeed = std::ranges::find_if(group->runs, [&](size_t other) {
            return runs[other].settings.at(kSeedKey) == runs[i].settings.at(kSeedKey);
        });
        if (sameSeed == group->runs.end()) {
            group->runs.push_back(i);
        } else if (ofTwins) {
            continue;
        } else if (runs[i].hasFullDataDigest || runs[*sameSeed].log.info.fingerprint == log.info.fingerprint) {
            group->repeats.push_back(i);
        } else {
            key["fingerprint"] = log.info.fingerprint;  // Its input files changed between the two runs.
            const size_t ownGroup = findOrAddGroup();
            groups[ownGroup].runs.push_back(i);
        }
    }
}

}  // namespace

ComparedRun ComparedRun::load(Store& store, int64_t id) {
    const std::string launch = store.readLaunchJson(id);
    return of(store.load(id), store.readProjectJson(id),
              within(fmt::format("the settings of run {}", id), [&] { return launchSettingsFromJson(launch); }));
}

ComparedRun ComparedRun::of(RunLog log, const std::string& projectJson, const std::optional<LaunchSettings>& launch) {
    constexpr size_t kDigitsShown = 12;
    ComparedRun run{std::move(log), {{kSeedKey, "0"}}};
    const Value project =
        within(fmt::format("the project of run {}", run.log.info.id), [&] { return parseJson(projectJson); });
    const JsonCursor root(project);
    for (const char* part : {"model", "data", "training"}) flatten(root[part].value(), part, run.settings);
    for (const JsonCursor& variant : root["variants"].items()) flatten(variant.value(), "", run.settings);
    std::erase_if(run.settings, [](const auto& entry) {
        return entry.first == "name" ||
               std::ranges::any_of(kIgnoredSettings, [&](const char* key) { return entry.first.starts_with(key); });
    });
    run.settings[kFrameworkKey] = kFrameworks.of(run.log.info.policy.framework);  // A project may name none.
    if (!launch) return run;
    run.hasFullDataDigest = launch->dataDigest.has_value();
    run.settings["data.digest"] = launch->dataDigest.value_or(launch->firstBatchDigest).substr(0, kDigitsShown) +
                                  (run.hasFullDataDigest ? "" : ", of its first batch");
    if (launch->weightsDigest != digestOfArrays(Weights{}))
        run.settings["model.weights_digest"] = launch->weightsDigest.substr(0, kDigitsShown);
    return run;
}

std::optional<double> finalMetric(const RunLog& run, const std::string& name, bool ofTwin) {
    if (run.validations.empty()) return std::nullopt;
    const std::vector<Metric>& metrics = run.validations.back().metrics;
    const auto found = std::ranges::find(metrics, name, &Metric::name);
    return found == metrics.end() ? std::nullopt : ofTwin ? found->twin : found->value;
}

Comparison::Comparison(std::vector<ComparedRun> compared) : runs(std::move(compared)) {
    addGroups(runs, false, groups);
    addGroups(runs, true, groups);
    std::map<std::string, int> uses, keyUses;
    const bool mixesFrameworks = frameworks().size() > 1;
    for (SeedGroup& group : groups) {
        group.key = group.isTwin ? group.name : firstRunOf(group).info.plainName();
        const std::string framework = kFrameworks.of(firstRunOf(group).info.policy.framework);
        if (mixesFrameworks && group.name.find(framework) == std::string::npos) group.name += " (" + framework + ')';
        ++uses[group.name];
        ++keyUses[group.key];
    }
    // The baseline for some settings is the float32 group with the most seeds. The twins win a tie.
    std::map<SettingsByPath, const SeedGroup*> baselines;
    for (SeedGroup& group : groups) {
        if (uses[group.name] > 1) group.name += fmt::format(" (run {})", firstRunOf(group).info.id);
        if (keyUses[group.key] > 1) group.key += fmt::format(" (run {})", firstRunOf(group).info.id);
        score(group, runs);
        const ComparedRun& first = runs[group.runs.front()];
        if ((!group.isTwin && !first.log.isPlainFloat32()) || group.scores.size() < group.runs.size()) continue;
        const SeedGroup*& best = baselines[groupKey(first, true)];
        if (best == nullptr || group.scores.size() + (group.isTwin ? 1 : 0) > best->scores.size()) best = &group;
    }
    for (SeedGroup& group : groups) {
        const SeedGroup* const baseline = baselines[groupKey(runs[group.runs.front()], true)];
        const size_t failures = group.runs.size() - group.scores.size();
        if (baseline == &group || (group.isTwin && failures == 0)) {
            group.verdict = Verdict::Baseline;
        } else if (baseline != nullptr ||
                   (failures > 0 &&
                    std::ranges::all_of(group.runs, [&](size_t run) { return twinStayedFinite(runs[run].log); }) &&
                    !group.isTwin)) {
            judge(group, baseline == nullptr ? SeedGroup{} : *baseline);
        } else {
            group.message = fmt::format(
                "{}{} has no finished float32 run with the same settings to be judged by.", group.name,
                failures > 0 ? fmt::format(" failed in {} of {}, and", failures, counted(std::ssize(group.runs), "run"))
                             : "");
        }
    }
}

std::set<Framework> Comparison::frameworks() const {
    std::set<Framework> found;
    for (const ComparedRun& run : runs) found.insert(run.log.info.policy.framework);
    return found;
}

std::vector<double> Comparison::collect(const SeedGroup& group,
                                        const std::function<std::optional<double>(const RunLog&)>& valueOf) const {
    std::vector<double> values;
    for (const size_t run : group.runs) {
        if (const std::optional<double> value = valueOf(runs[run].log)) values.push_back(*value);
    }
    return values;
}

}  // namespace mantissa
