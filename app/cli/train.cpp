#include <charconv>
#include <csignal>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/train_reporter.h"
#include "app/jobs/trained_model.h"
#include "engine/training/preflight_checks.h"

namespace mantissa::cli {
namespace {

std::atomic<bool> interrupted = false;

int64_t stepsPerExecutionIn(const std::string& given) {
    if (given == "auto") return kTunedStepsPerExecution;
    int64_t count = 0;
    const char* const end = std::from_chars(given.data(), given.data() + given.size(), count).ptr;
    if (*end != '\0' || count < 1 || count > kMaxStepsPerExecution)
        refuse("--steps-per-execution is '{}', but must be auto, or a whole number from 1 to {}.", given,
               kMaxStepsPerExecution);
    return count;
}

/// It follows the first worker, which does all the telling.
int workQuietly(const TrainingRequest& request) {
    RunControl control(cancelledBySignals());
    TrainingJob(request, TrainingJob::Recording::No).run(control, {});
    return 0;
}

int statusAfter(const std::vector<RunLog>& runs, const TrainingRequest& request) {
    int status = 0;
    int64_t furthest = 0;
    for (const RunLog& run : runs) {
        furthest = std::max(furthest, run.tally.steps);
        if (run.tally.status != RunStatus::Finished) status = 1;
        if (run.tally.status == RunStatus::Failed)
            std::cerr << "mantissa: run " << run.info.id << " failed. " << run.tally.reason << '\n';
    }
    for (const auto& entry : request.changes) {
        if (entry.first >= furthest)
            std::cerr << "mantissa: the run ended before --at " << entry.first << " took effect.\n";
    }
    return status;
}

}  // namespace

Cancelled cancelledBySignals() {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { interrupted = true; });
    return [] { return interrupted.load(); };
}

void applyPace(const Options& options, TrainingRequest& request) {
    if (options.stepsPerExecution) request.stepsPerExecution = stepsPerExecutionIn(*options.stepsPerExecution);
    if (options.checkpointEvery) request.checkpoints.everySteps = *options.checkpointEvery;
    request.command = options.typed;
    if (request.mpi != nullptr) request.command.insert(0, fmt::format("mpirun -n {} ", request.mpi->workers().count()));
}

void applyMovedData(const Options& options, TrainingRequest& request) {
    if (options.data) moveData(request, within("--data", [&] { return DataSpec::at(*options.data); }));
}

TrainingRequest requestedTraining(Project project, const Options& options, MpiJob* mpi) {
    TrainingRequest request{.project = std::move(project),
                            .store = requestedStore(options),
                            .backend = {options.backend, options.threads},
                            .twin = !options.noTwin,
                            .probes = !options.noProbes,
                            .mpi = mpi};
    addRequestedChanges(options, request.project, request.changes);
    applyPace(options, request);
    return request;
}

int asWorker(const std::function<int(MpiJob*)>& work) {
    constexpr int kBadInput = 2;
    const std::unique_ptr<MpiJob> mpi = MpiJob::join();
    if (!mpi) return work(nullptr);
    try {
        try {
            return work(mpi.get());
        } catch (const InputError& error) {
            if (!mpi->hasStarted()) mpi->giveUp(error.what());
            throw;
        }
    } catch (const MpiJob::Refused& refusal) {
        // Here and not in main(), as mpirun ends every worker once the first has left.
        if (mpi->isFirst()) std::cerr << "mantissa: " << refusal.what() << '\n';
        return kBadInput;
    }
}

int train(const Options& options) {
    return asWorker([&](MpiJob* mpi) {
        const Project project = requestedProject(options);
        std::error_code ignored;
        const bool isGone =
            !options.data && !project.data.generator && !std::filesystem::exists(project.data.path, ignored);
        const bool untrainable = project.data.empty() || isGone || project.training.losses.empty();
        if (options.save && untrainable && project.training.totalSteps(1) == 0 && mpi == nullptr)
            return saveUntrained(project, options);
        within(options.model, [&] { checkTrainable(project); });
        return carryOut(requestedTraining(project, options, mpi), options);
    });
}

int carryOut(const TrainingRequest& request, const Options& options, std::optional<size_t> savedVariant) {
    if (request.mpi != nullptr && !request.mpi->isFirst()) return workQuietly(request);
    Project project = request.project;
    if (savedVariant) project.variants = {project.variants.at(*savedVariant)};
    const std::optional<ModelOutput> out = requestedSave(project, options);

    RunControl control(cancelledBySignals());
    TrainingJob job(request);
    for (size_t variant = 0; variant < job.hazards().size(); ++variant) {
        for (const Hazard& hazard : job.hazards()[variant])
            std::cerr << "mantissa: hazard under " << job.runs()[variant].info.variant << ": " << hazard.message
                      << '\n';
    }
    const auto warn = [&] {
        for (const std::string& warning : job.takeWarnings()) std::cerr << "mantissa: " << warning << '\n';
    };
    TrainReporter reporter(job.runs(), options.json, request.takenUp ? request.takenUp->overflowSnapshot.step : 0);
    const size_t saved = savedVariant.value_or(0);
    std::vector<StepRecord> lastSteps;
    job.run(control, [&](const Record& record) {
        reporter.report(record);
        if (const auto* const step = std::get_if<StepRecord>(&record.body);
            step != nullptr && record.variant == saved) {
            if (std::ssize(lastSteps) == kLastStepsJudged) lastSteps.erase(lastSteps.begin());
            lastSteps.push_back(*step);
        }
        warn();
        if (!std::cout) control.stop();
    });
    RunLog run = reporter.runs().at(saved);
    run.steps = lastSteps;
    bool keptEarlierFile = false;
    // Ahead of the store, which may have no room left.
    const auto saveError =
        whyRefused([&] { keptEarlierFile = out && !saveTrained(*out, job.projectAsTrained(saved), run); });
    if (saveError) std::cerr << "mantissa: " << *saveError << '\n';
    job.finish();
    warn();
    reporter.summarise();
    if (saveError)
        throw std::runtime_error(fmt::format(
            "the model was not saved. For its weights, run `mantissa export {} --out OTHER.mantissa`.", run.info.id));
    return std::max(statusAfter(reporter.runs(), request), keptEarlierFile ? 1 : 0);
}

}  // namespace mantissa::cli
