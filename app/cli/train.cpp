#include <charconv>
#include <csignal>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/train_reporter.h"
#include "app/jobs/training_job.h"

namespace mantissa::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

int64_t stepsPerExecutionOf(const Options& options) {
    const std::string& given = options.stepsPerExecution;
    if (given == "auto") return 0;
    int64_t count = 0;
    const char* const end = std::from_chars(given.data(), given.data() + given.size(), count).ptr;
    if (*end != '\0' || count < 1 || count > kMaxStepsPerExecution)
        refuse("--steps-per-execution is '", given, "', but must be auto, or a whole number from 1 to ",
               kMaxStepsPerExecution, ".");
    return count;
}

}  // namespace

Cancelled cancelledBySignals() {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { interrupted = 1; });
    return [] { return interrupted != 0; };
}

TrainingRequest requestedTraining(Project project, const Options& options) {
    return {
        std::move(project),           requestedStore(options), {options.backend, options.threads}, !options.noTwin, {},
        stepsPerExecutionOf(options), !options.noProbes};
}

int train(const Options& options) {
    const Project project = requestedProject(options);
    const bool untrainable = project.data.empty() || project.recipe.losses.empty();
    if (options.save && untrainable && project.recipe.totalSteps(1) == 0) return saveUntrained(project, options);
    within(options.model, [&] { checkTrainable(project); });
    return carryOut(requestedTraining(project, options), options);
}

int carryOut(const TrainingRequest& request, const Options& options) {
    const Project& project = request.project;
    if (options.save) checkSave(*options.save, project, options);
    std::map<int64_t, RunChange> changes = requestedChanges(options, project);

    const Cancelled isInterrupted = cancelledBySignals();
    TrainingJob job(request);
    for (size_t variant = 0; const std::vector<Hazard>& hazards : job.hazards()) {
        if (request.takenUp) break;  // They are those of the policies that are about to be mended.
        for (const Hazard& hazard : hazards)
            std::cerr << "mantissa: hazard under " << project.variants[variant].name << ": " << hazard.message << '\n';
        ++variant;
    }
    TrainReporter reporter(job.runs(), options.json, request.takenUp ? request.takenUp->checkpoint.step : 0);
    RunControl control;
    const auto changeAfter = [&](int64_t step) {
        if (step < job.runs().front().plannedSteps && changes.contains(step))
            control.change(changes.extract(step).mapped());
    };
    for (const auto& entry : changes) control.holdAfter(entry.first);
    changeAfter(0);
    Project trained = job.projectAsRun();
    job.run(control, [&](const Record& record) {
        if (const auto* event = std::get_if<EventRecord>(&record.body); event != nullptr && event->mended)
            trained.variants.front().policies = *event->mended;
        reporter.report(record);
        if (const auto* step = std::get_if<StepRecord>(&record.body)) changeAfter(step->step);
        if (isInterrupted() || !std::cout) control.stop();
    });
    if (options.save) {
        trained.optimizerState = std::make_shared<const OptimizerState>(job.optimizerState(0));
        save(trained, job.weights(0), *options.save);
    }
    job.finish();
    reporter.summarise();
    for (const auto& entry : changes)
        std::cerr << "mantissa: the run ended before --at " << entry.first << " took effect.\n";

    int status = 0;
    for (const RunLog& run : reporter.runs()) {
        if (run.tally.status != RunStatus::Finished) status = 1;
        if (run.tally.status == RunStatus::Failed)
            std::cerr << "mantissa: run " << run.info.id << " failed. " << run.tally.reason << '\n';
    }
    return status;
}

}  // namespace mantissa::cli
