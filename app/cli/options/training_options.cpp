#include "app/cli/options/training_options.h"

#include <charconv>

#include "app/cli/options/common_options.h"

namespace mantissa::cli {
namespace {

int64_t parseStepsPerExecution(const std::string& given) {
    if (given == "auto") return kTunedStepsPerExecution;
    int64_t count = 0;
    const char* const end = std::from_chars(given.data(), given.data() + given.size(), count).ptr;
    if (*end != '\0' || count < 1 || count > kMaxStepsPerExecution)
        refuse("--steps-per-execution is '{}', but must be auto, or a whole number from 1 to {}.", given,
               kMaxStepsPerExecution);
    return count;
}

}  // namespace

void LengthOptions::declare(ArgumentParser& parser) {
    parser.integer("--steps", &steps, 0, kMaxCount, "Batches to train on, skipped ones included");
    parser.integer("--epochs", &epochs, 0, kMaxCount, "Passes over the data");
}

void LengthOptions::applyTo(TrainingConfig& training) const {
    if (!steps && !epochs) return;
    training.steps = steps;
    training.epochs = epochs;
}

void DistributionOptions::declare(ArgumentParser& parser) {
    parser.integer("--replicas", &replicas, 1, kMaxReplicas, "Copies that share each batch, in each worker");
    parser.option("--strategy", "NAME", &strategy, "mirrored, multi-worker or central-storage");
    parser.option("--gradient-transport", "FORMAT", &transport,
                  "How gradients travel under mpirun: float32 or compute");
}

void DistributionOptions::applyTo(TrainingConfig& training) const {
    training.replicas = replicas.value_or(training.replicas);
    if (strategy) training.strategy = within("--strategy", [&] { return kStrategies.parse(*strategy); });
    if (transport) training.transport = within("--gradient-transport", [&] { return kTransports.parse(*transport); });
}

void ExecutionOptions::declare(ArgumentParser& parser) {
    commandLine = parser.commandLine();
    parser.option("--steps-per-execution", "N", &stepsPerExecution, "Queue so many steps for each wait, or auto");
    parser.integer("--backup-every", &checkpointEvery, 1, kMaxCount, "Steps between backups. Default: 30 seconds");
    parser.flag("--no-backup", &skipsCheckpoints,
                "Keep no weights in the store. The run cannot then be resumed or fixed");
}

void ExecutionOptions::applyTo(TrainingRequest& request) const {
    if (stepsPerExecution) request.stepsPerExecution = parseStepsPerExecution(*stepsPerExecution);
    if (checkpointEvery) request.checkpoints.everySteps = *checkpointEvery;
    if (checkpointEvery && skipsCheckpoints) refuse("give either --backup-every or --no-backup.");
    request.checkpoints.isOn = !skipsCheckpoints;
    request.command = commandLine;
    if (request.mpi != nullptr) request.command.insert(0, fmt::format("mpirun -n {} ", request.mpi->workers().count()));
}

void TrainingOptions::declare(ArgumentParser& parser) {
    model.declare(parser);
    declareBackend(parser, backend);
    declareJson(parser, json);
    split.declare(parser);
    precision.declare(parser);
    distribution.declare(parser);
    length.declare(parser);
    execution.declare(parser);
    parser.flag("--no-twin", &noTwin, "Do not train a float32 twin");
    parser.flag("--no-probes", &noProbes, "Gather no per-layer statistics");
    parser.integer("--probe-every", &probeEvery, 0, kMaxCount,
                   "Steps between probes. Default: 0, for as few as keep their cost under 5%");
    parser
        .option("--nudged-twin", "SHARE", &nudgedTwin,
                "The share of the steps for which the nudged twin trains, to show how far float32 itself drifts. "
                "Default: 0.1")
        .excludes("--no-twin");
    verdict.declare(parser);
    store.declare(parser);
}

Project TrainingOptions::loadProject(bool allVariantsByDefault) const {
    const auto adjustTraining = [this](TrainingConfig& training) {
        length.applyTo(training);
        distribution.applyTo(training);
        training.probeEvery = probeEvery.value_or(training.probeEvery);
        training.tolerance = verdict.parse().tolerance.value_or(training.tolerance);
        if (nudgedTwin) training.nudgedTwin = parseShare("--nudged-twin", *nudgedTwin);
    };
    return model.loadProject({.split = split,
                              .precision = precision,
                              .adjustTraining = adjustTraining,
                              .allVariantsByDefault = allVariantsByDefault});
}

TrainingRequest TrainingOptions::makeRequest(Project project, const ChangeOptions& changes, MpiJob* mpi) const {
    TrainingRequest request{.project = std::move(project),
                            .store = store.path(),
                            .backend = backend,
                            .twin = !noTwin,
                            .probes = !noProbes,
                            .mpi = mpi};
    changes.addTo(request.changes, request.project);
    execution.applyTo(request);
    return request;
}

}  // namespace mantissa::cli
