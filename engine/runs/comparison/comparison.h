#pragma once

#include <set>

#include "engine/diagnostics/verdict/statistics.h"
#include "engine/model/config_value.h"
#include "engine/runs/run_verdict.h"
#include "engine/runs/store/store.h"

namespace mantissa {

/// A run's log, and the settings by which it is grouped with other runs.
struct ComparedRun {
    RunLog log;
    /// Every setting of its project, by the path that --set takes, without "variants.0.". It also has the digests of
    /// the data and of any starting weights.
    std::map<std::string, std::string> settings;
    /// Whether the digest covers all the data. If so, the data's path is ignored when runs are grouped.
    bool hasFullDataDigest = false;

    /// Throws InputError.
    static ComparedRun load(Store& store, int64_t id);
    static ComparedRun of(RunLog log, const std::string& projectJson, const std::optional<LaunchSettings>& launch = {});
};

/// Runs that differ only in their seed, or the float32 twins of such runs.
struct SeedGroup {
    std::string name;
    bool isTwin = false;
    std::vector<size_t> runs{};  // Indices into Comparison::runs, one for each seed.
    /// Runs that have the same seed, settings and data as one in `runs`. They add nothing, so they are not counted.
    std::vector<size_t> repeats{};
    /// The metric that tables show first: the last validation's headlineMetric(), or else "loss", which is the
    /// mean training loss over the last tenth of the steps.
    std::string metric{};
    MetricKind metricKind = MetricKind::Loss;
    std::vector<double> scores{};  // The metric's value in each run where it is finite.
    /// Empty for a baseline. Each run is paired with its own twin, or else with the baseline's run of the same seed.
    std::optional<Verdict> verdict{};
    /// The mean difference in `metric` within those pairs, and the standard deviation of float32's between seeds.
    std::optional<Interval> gap{};
    double spread = 0;
    std::string message{};  // The verdict, in sentences that begin with `name`. Empty for a baseline.
    /// The group's name in JSON, which lacks the suffix of a changed run.
    std::string key{};

    Difference difference() const { return verdict ? verdict->difference : Difference::Baseline; }
};

/// Groups runs by their settings, and judges each group against the float32 runs or twins with the same settings and
/// framework.
struct Comparison {
    std::vector<ComparedRun> runs;
    std::vector<SeedGroup> groups;

    /// Without a tolerance, each group is judged by its own.
    explicit Comparison(std::vector<ComparedRun> compared, std::optional<double> tolerance = {});

    const RunLog& firstRunOf(const SeedGroup& group) const { return runs[group.runs.front()].log; }
    std::set<Framework> frameworks() const;
    /// Returns `valueOf(run)` for each of the group's runs that has such a value.
    std::vector<double> collect(const SeedGroup& group,
                                const std::function<std::optional<double>(const RunLog&)>& valueOf) const;
};

/// Returns a metric of the run's last validation, or the twin's value for it.
std::optional<double> finalMetric(const RunLog& run, const std::string& name, bool ofTwin);

}  // namespace mantissa
