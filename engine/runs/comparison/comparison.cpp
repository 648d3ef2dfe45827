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
constexpr std::array kIgnoredSettings{
    "model.offsets.", "training.probe_every", "training.tolerance", "training.nudged_twin",
    "data.coding.",   "data.vocabulary.",     "data.classes",       "tokenizer."};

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

/// Puts a float32 run's results in the place of a twin's.
void pairWith(Evidence& evidence, const Evidence& baseline, bool ofItsTwin) {
    evidence.hasTwin = true;
    if (!evidence.scores || !baseline.scores) return;
    Scores& scores = *evidence.scores;
    scores.twinLoss = ofItsTwin ? baseline.scores->twinLoss : baseline.scores->loss;
    scores.twinAccuracy = ofItsTwin ? baseline.scores->twinAccuracy : baseline.scores->accuracy;
    scores.trivialLoss = baseline.scores->trivialLoss ? baseline.scores->trivialLoss : scores.trivialLoss;
    scores.trivialAccuracy = baseline.scores->trivialAccuracy;
}

/// Returns the evidence of each of the group's runs. One without a twin takes the baseline's run of its own seed, or
/// else one that no other has taken. It is left out if others have a partner and it has none.
std::vector<Evidence> pairedEvidence(const SeedGroup& group, const SeedGroup* baseline,
                                     const std::vector<ComparedRun>& runs) {
    const auto seedOf = [&](size_t run) { return runs[run].settings.at(kSeedKey); };
    std::vector<size_t> spare = baseline == nullptr ? std::vector<size_t>{} : baseline->runs;
    std::vector<Evidence> all;
    all.reserve(group.runs.size());
    for (const size_t run : group.runs) all.push_back(evidenceOf(runs[run].log));
    for (const bool needsSameSeed : {true, false}) {
        for (size_t i = 0; i < all.size(); ++i) {
            const auto partner =
                needsSameSeed ? std::ranges::find(spare, seedOf(group.runs[i]), seedOf) : spare.begin();
            if (all[i].hasTwin || partner == spare.end()) continue;
            pairWith(all[i], evidenceOf(runs[*partner].log), baseline->isTwin);
            spare.erase(partner);
        }
    }
    if (std::ranges::any_of(all, &Evidence::hasTwin))
        std::erase_if(all, [](const Evidence& run) { return !run.hasTwin && run.failure.empty(); });
    return all;
}

void judgeGroup(SeedGroup& group, const SeedGroup* baseline, const std::vector<ComparedRun>& runs,
                std::optional<double> tolerance) {
    const Verdict& verdict = group.verdict.emplace(judge(pairedEvidence(group, baseline, runs), tolerance));
    const bool isAccuracy = group.metricKind == MetricKind::Accuracy;
    if (const auto& figure = isAccuracy ? verdict.accuracy : verdict.loss; figure && figure->harm) {
        const auto [harm, low, high, error] = *figure->harm;
        group.gap = isAccuracy ? Interval{0 - harm, 0 - high, 0 - low, error} : *figure->harm;
    }
    if (baseline != nullptr) group.spread = standardDeviationOf(baseline->scores);
    const Difference difference = verdict.difference;
    const std::string relation = difference == Difference::Unknown ? "has not been told apart from"
                                 : difference == Difference::NoDifferent
                                     ? "is no different from"
                                     : "is " + kDifferences.of(difference) + " than";
    // A loss like float32's must not be the first thing said of a policy that does other harm.
    const bool wouldMislead = verdict.safety == Safety::Unsafe && difference != Difference::Worse;
    group.message = wouldMislead
                        ? fmt::format("{} does harm that its loss does not show. {}", group.name, verdict.message)
                        : fmt::format("{} {} float32. {}", group.name, relation, verdict.message);
    if (group.gap && group.runs.size() > 1)
        group.message += fmt::format(" The gap in {} is {:+.2g} (95% interval {:+.2g} to {:+.2g}).", group.metric,
                                     group.gap->estimate, group.gap->low, group.gap->high);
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
    if (run.log.info.isWatched()) run.settings["training.steps"] = std::to_string(run.log.totals.steps);
    if (!launch || run.log.info.isWatched()) return run;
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

Comparison::Comparison(std::vector<ComparedRun> compared, std::optional<double> tolerance) : runs(std::move(compared)) {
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
        if (baseline != &group && !group.isTwin) judgeGroup(group, baseline, runs, tolerance);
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
