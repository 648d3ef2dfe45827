#include <unistd.h>

#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/sweep_job.h"
#include "engine/runs/comparison/tables.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

constexpr size_t kMostExamplesPrinted = 10;

const Measure& requestedMeasure(const Options& options) {
    std::vector<std::string> keys;
    for (const Measure& measure : measures()) {
        if (options.measure == measure.key) return measure;
        keys.emplace_back(measure.key);
    }
    refuse("--measure is '{}', but must be one of: {}.", options.measure, joined(keys));
}

void printSection(const std::string& heading, const TextTable& table) {
    if (table.size() < 2) return;
    std::cout << '\n' << heading << '\n';
    printTable(table);
}

void printComparison(Store& store, const std::vector<int64_t>& ids, const Options& options) {
    std::vector<ComparedRun> runs;
    runs.reserve(ids.size());
    for (const int64_t id : ids) runs.push_back(ComparedRun::load(store, id));
    const Comparison comparison(std::move(runs));
    if (options.json) {
        for (const Group& group : comparison.groups) std::cout << jsonLine(groupFields(comparison, group)) << '\n';
        return;
    }
    printTable(figuresTable(comparison));
    std::cout << '\n';
    for (const Group& group : comparison.groups) std::cout << group.verdict << (group.verdict.empty() ? "" : "\n");
    if (const std::string repeats = describeRepeats(comparison); !repeats.empty()) std::cout << repeats << '\n';
    printSection("What differs:", settingsTable(comparison));
    const Measure& measure = requestedMeasure(options);
    printSection(fmt::format("{}, as the mean over the probes:", measure.title),
                 LayerComparison(comparison, measure).table(measure));
    const Disagreements disagreements = disagreementsIn(comparison, kMostExamplesPrinted);
    printSection(disagreements.summary, disagreements.table);
}

/// On standard error: a line for each experiment, and on a terminal how far the whole has got.
class SweepReporter {
public:
    void operator()(const SweepProgress& progress) {
        const auto percent = static_cast<int>(100 * progress.done);
        if (progress.doing.empty()) {
            std::cerr << counted(progress.runs, "run") << ", of which the store has " << progress.reused << ".\n";
        } else if (std::exchange(doing_, progress.doing) != progress.doing) {
            std::cerr << progress.doing << '\n';
        } else if (isatty(STDERR_FILENO) != 0 && std::exchange(percent_, percent) != percent) {
            std::cerr << percent << "%\r";
        }
    }

private:
    std::string doing_;
    int percent_ = 0;
};

}  // namespace

int compare(const Options& options) {
    requestedMeasure(options);
    Store store(requestedStore(options), Store::Access::Existing);
    printComparison(store, requestedRuns(store, options), options);
    return 0;
}

int sweep(const Options& options) {
    requestedMeasure(options);
    std::vector<Variation> variations;
    variations.reserve(options.variations.size());
    for (const std::string& given : options.variations)
        variations.push_back(within("--vary " + given, [&] { return Variation::parse(given); }));
    TrainingRequest like = requestedTraining(requestedProject(options), options);
    within(options.model, [&] { checkTrainable(like.project); });
    const std::vector<Project> experiments = within(variations.empty() ? "--seeds" : "--vary",
                                                    [&] { return planSweep(like.project, variations, options.seeds); });
    like.cancelled = cancelledBySignals();
    const std::vector<int64_t> ids = runSweep(experiments, like, SweepReporter());
    if (like.cancelled()) {
        std::cerr << "mantissa: the sweep was stopped after " << counted(std::ssize(ids), "run")
                  << ". Run it again for the rest.\n";
        return 1;
    }
    Store store(like.store, Store::Access::Existing);
    printComparison(store, ids, options);
    return 0;
}

}  // namespace mantissa::cli
