#pragma once

#include "engine/model/config_value.h"
#include "engine/runs/comparison/statistics.h"
#include "engine/runs/store/store.h"

namespace mantissa {

struct ComparedRun {
    RunLog log;
    /// Every setting of its project, by the path that --set takes, less "variants.0."; and digests of its data and of
    /// any starting weights.
    std::map<std::string, std::string> settings;
    /// Whether the digest is of all the data, which then need not be known by its path.
    bool knowsItsData = false;

    /// Throws InputError.
    static ComparedRun load(Store& store, int64_t id);
    static ComparedRun of(RunLog log, const std::string& projectJson, const std::optional<Launch>& launch = {});
};

enum class Judgement { Baseline, NoDifferent, Worse, Better, Unknown };

inline constexpr Names<Judgement, 5> kJudgements{"verdict",
                                                 {{{Judgement::Baseline, "baseline"},
                                                   {Judgement::NoDifferent, "no different"},
                                                   {Judgement::Worse, "worse"},
                                                   {Judgement::Better, "better"},
                                                   {Judgement::Unknown, "unknown"}}}};

/// Runs that differ only in their seed, or the float32 twins of such runs.
struct Group {
    std::string name;
    bool isTwin = false;
    std::vector<size_t> runs{};  // One for each seed.
    /// Runs with the seed, the settings and the data of one of those. They add nothing, so they do not count.
    std::vector<size_t> repeats{};
    /// What it is judged by: the last validation's headline, or else "loss", over the last tenth of the steps.
    std::string metric{};
    MetricKind metricKind = MetricKind::Loss;
    std::vector<double> scores{};  // Of the runs that have a finite one.
    Judgement judgement = Judgement::Unknown;
    std::optional<Gap> gap{};
    std::string verdict{};  // In words. Empty for a baseline.
    /// For scripts: its name without the mark of a changed run.
    std::string key{};
};

struct Comparison {
    std::vector<ComparedRun> runs;
    std::vector<Group> groups;

    explicit Comparison(std::vector<ComparedRun> compared);

    const RunLog& firstOf(const Group& group) const { return runs[group.runs.front()].log; }
    /// Over the group's runs that have the figure.
    std::vector<double> gather(const Group& group,
                               const std::function<std::optional<double>(const RunLog&)>& figure) const;
};

/// From the run's last validation, or that of its twin.
std::optional<double> finalMetric(const RunLog& run, const std::string& name, bool ofTwin);

}  // namespace mantissa
