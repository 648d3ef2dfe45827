#include <unistd.h>

#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/training_options.h"
#include "app/cli/print_comparison.h"
#include "app/cli/signals.h"
#include "app/jobs/sweep_job.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

struct SweepOptions {
    TrainingOptions training;
    int64_t seeds = 3;
    std::vector<std::string> variations;
    MeasureOptions measure;

    void declare(ArgumentParser& parser) {
        training.declare(parser);
        parser.integer("--seeds", &seeds, 1, kMaxSweepRuns,
                       "How many seeds, counting up from the project's. Default: 3");
        parser.repeated("--vary", "KEY=A,B", &variations,
                        ("A path as for --set, or one of: " + joined(sweepShorthands())).c_str());
        measure.declare(parser);
    }
};

/// Prints a line for each experiment on standard error, and on a terminal also the percentage of the sweep that is
/// done.
class SweepReporter {
public:
    void operator()(const SweepProgress& progress) {
        const auto percent = static_cast<int>(100 * progress.fractionDone);
        if (progress.activity.empty()) {
            std::cerr << counted(progress.runs, "run") << ", of which the store has " << progress.reused << ".\n";
        } else if (std::exchange(activity_, progress.activity) != progress.activity) {
            std::cerr << progress.activity << '\n';
        } else if (isatty(STDERR_FILENO) != 0 && std::exchange(percent_, percent) != percent) {
            std::cerr << percent << "%\r";
        }
    }

private:
    std::string activity_;
    int percent_ = 0;
};

int runSweepCommand(const SweepOptions& options) {
    const Measure& measure = options.measure.parse();
    std::vector<SweepParameter> variations;
    variations.reserve(options.variations.size());
    for (const std::string& given : options.variations)
        variations.push_back(within("--vary " + given, [&] { return SweepParameter::parse(given); }));
    // A sweep that varies nothing else compares the project's variants.
    const TrainingOptions& training = options.training;
    TrainingRequest base = training.makeRequest(training.loadProject(/*allVariantsByDefault=*/variations.empty()));
    within(training.model.path, [&] { checkTrainable(base.project); });
    const std::vector<Project> experiments = within(variations.empty() ? "--seeds" : "--vary",
                                                    [&] { return planSweep(base.project, variations, options.seeds); });
    base.cancelled = cancelOnSignals();
    const std::vector<int64_t> ids = runSweep(experiments, base, SweepReporter());
    if (base.cancelled()) {
        std::cerr << "mantissa: the sweep was stopped after " << counted(std::ssize(ids), "run")
                  << ". Run it again for the rest.\n";
        return 1;
    }
    Store store(base.store, Store::Access::Existing);
    // Runs that the store already had may have been given another tolerance.
    const VerdictRule rule{base.project.training.tolerance, training.verdict.parse().failOn};
    return printComparison(store, ids, measure, rule, training.json);
}

}  // namespace

Command sweepCommand() {
    return makeCommand("sweep", "Train every combination that the store lacks, and compare them", runSweepCommand);
}

}  // namespace mantissa::cli
