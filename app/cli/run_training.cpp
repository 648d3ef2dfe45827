#include "app/cli/run_training.h"

#include <iostream>

#include "app/cli/error_message.h"
#include "app/cli/save_model.h"
#include "app/cli/signals.h"
#include "app/cli/train_reporter.h"
#include "app/jobs/trained_model.h"
#include "app/jobs/training_job.h"
#include "engine/runs/run_verdict.h"

namespace mantissa::cli {
namespace {

/// Trains on an MPI rank other than 0. Only rank 0 prints, records and saves.
int trainSilently(const TrainingRequest& request) {
    RunControl control(cancelOnSignals());
    TrainingJob(request, TrainingJob::Recording::No).run(control, {});
    return 0;
}

/// Reports failed runs and changes that never took effect on standard error, and returns the exit status.
int reportOutcome(const std::vector<RunLog>& runs, const TrainingRequest& request) {
    int status = 0;
    int64_t maxSteps = 0;
    for (const RunLog& run : runs) {
        maxSteps = std::max(maxSteps, run.totals.steps);
        if (run.totals.status != RunStatus::Finished) status = 1;
        if (run.totals.status == RunStatus::Failed)
            std::cerr << "mantissa: run " << run.info.id << " failed. " << run.totals.reason << '\n';
    }
    for (const auto& entry : request.changes) {
        if (entry.first >= maxSteps)
            std::cerr << "mantissa: the run ended before --at " << entry.first << " took effect.\n";
    }
    return status;
}

}  // namespace

int runTraining(const TrainingRequest& request, const SaveOptions& save, const VerdictRule& rule, bool json,
                std::optional<size_t> savedVariant) {
    if (request.mpi != nullptr && !request.mpi->isFirst()) return trainSilently(request);
    Project project = request.project;
    if (savedVariant) project.variants = {project.variants.at(*savedVariant)};
    const std::optional<ModelSaver> out = save.outputFor(project, request.store);

    RunControl control(cancelOnSignals());
    TrainingJob job(request);
    for (size_t variant = 0; variant < job.hazards().size(); ++variant) {
        for (const Hazard& hazard : job.hazards()[variant])
            std::cerr << "mantissa: hazard in the variant '" << job.runs()[variant].info.variant
                      << "': " << hazard.message << '\n';
    }
    const auto printWarnings = [&] {
        for (const std::string& warning : job.takeWarnings()) std::cerr << "mantissa: " << warning << '\n';
    };
    TrainReporter reporter(job.runs(), json, request.fixFrom ? request.fixFrom->overflowSnapshot.step : 0);
    const size_t saved = savedVariant.value_or(0);
    std::vector<StepRecord> lastSteps;
    job.run(control, [&](const Record& record) {
        reporter.report(record);
        if (const auto* const step = std::get_if<StepRecord>(&record.body);
            step != nullptr && record.variant == saved) {
            if (std::ssize(lastSteps) == kDivergenceWindow) lastSteps.erase(lastSteps.begin());
            lastSteps.push_back(*step);
        }
        printWarnings();
        if (!std::cout) control.stop();
    });
    RunLog run = reporter.runs().at(saved);
    run.steps = lastSteps;
    bool keptEarlierFile = false;
    // Save before waiting for the store, whose last write fails if the disk is full.
    const auto saveError =
        whyRefused([&] { keptEarlierFile = out && !saveTrainedModel(*out, job.projectAsTrained(saved), run); });
    if (saveError) std::cerr << "mantissa: " << *saveError << '\n';
    job.finish();
    printWarnings();
    reporter.printSummary();
    if (saveError)
        throw std::runtime_error(fmt::format(
            "the model was not saved. For its weights, run `mantissa export {} --out OTHER.mantissa`.", run.info.id));
    Safety worst = Safety::Safe;
    for (const RunLog& each : reporter.runs()) worst = std::max(worst, verdictOn(each).safety);
    return rule.exitStatus(worst, std::max(reportOutcome(reporter.runs(), request), keptEarlierFile ? 1 : 0));
}

int withMpiJob(const std::function<int(MpiJob*)>& work) {
    constexpr int kBadInput = 2;
    const std::unique_ptr<MpiJob> mpi = MpiJob::join();
    if (!mpi) return work(nullptr);
    try {
        try {
            return work(mpi.get());
        } catch (const InputError& error) {
            if (!mpi->hasStarted()) mpi->failStartup(errorMessage(error));
            throw;
        }
    } catch (const MpiJob::StartupError& error) {
        // Printed here and not in main(), because mpirun kills every rank as soon as one has exited.
        if (mpi->isFirst()) std::cerr << "mantissa: " << errorMessage(error) << '\n';
        return kBadInput;
    }
}

}  // namespace mantissa::cli
