#include <charconv>
#include <csignal>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/train_reporter.h"
#include "app/jobs/training_job.h"
#include "engine/files/array_files.h"
#include "engine/files/json.h"
#include "engine/files/project_file.h"

namespace mantissa::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void checkSave(const Path& path, const Project& project, const Options& options) {
    if (extensionOf(path) != ".npz" && extensionOf(path) != ".mantissa")
        refuse("--save ", path.string(),
               ": weights are written as .npz, or with their project as .mantissa. Name such a file.");
    if (project.variants.size() > 1) refuse("--save writes one model's weights. Choose one --variant.");
    // The project that is saved has only one variant, so it must not replace one with more.
    requireOutput(path, {options.model, project.data.path, project.data.validationPath, requestedStore(options)});
}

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

void save(Project project, const std::vector<NamedArray>& weights, const Path& path) {
    if (extensionOf(path) == ".npz") return saveNpz(path, weights);
    project.weights = sharedWeights(weights);
    saveProject(project, path);
}

/// With no steps and no data there is no run, only weights to write.
int saveUntrained(const Project& project, const Options& options) {
    checkSave(options.save.value_or(""), project, options);
    printNotices(project);
    const std::unique_ptr<Backend> backend = makeBackend({options.backend, options.threads});
    Arena arena(*backend);
    const Task task{.graph = project.graph, .seed = static_cast<uint64_t>(project.recipe.seed)};
    save(project, Runner(task, project.variants.front().policies, *project.weights, arena).weights(),
         options.save.value_or(""));
    if (options.json)
        std::cout << jsonLine({{"run", nullptr}, {"status", "finished"}, {"steps", 0}, {"skipped_steps", 0}}) << '\n';
    return 0;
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
    if (options.save) save(trained, job.weights(0), *options.save);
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
