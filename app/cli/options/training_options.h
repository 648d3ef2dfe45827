#pragma once

#include "app/cli/options/model_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/options/verdict_options.h"
#include "app/cli/parser/argument_parser.h"
#include "app/jobs/training_request.h"

namespace mantissa::cli {

/// --steps and --epochs.
struct LengthOptions {
    std::optional<int64_t> steps;
    std::optional<int64_t> epochs;

    void declare(ArgumentParser& parser);
    /// If either is given, it replaces both of the project's limits.
    void applyTo(TrainingConfig& training) const;
};

/// --replicas, --strategy and --gradient-transport.
struct DistributionOptions {
    std::optional<int64_t> replicas;
    std::optional<std::string> strategy;
    std::optional<std::string> transport;

    void declare(ArgumentParser& parser);
    void applyTo(TrainingConfig& training) const;
};

/// --steps-per-execution and --backup-every. Neither changes a run's results.
struct ExecutionOptions {
    std::optional<std::string> stepsPerExecution;
    std::optional<int64_t> checkpointEvery;
    bool skipsCheckpoints = false;
    std::string commandLine;  // The store records it with the run.

    void declare(ArgumentParser& parser);
    void applyTo(TrainingRequest& request) const;
};

/// The options that `train` and `sweep` share.
struct TrainingOptions {
    ModelOptions model;
    BackendChoice backend;
    bool json = false;
    SplitOptions split;
    PrecisionOptions precision;
    DistributionOptions distribution;
    LengthOptions length;
    ExecutionOptions execution;
    bool noTwin = false;
    bool noProbes = false;
    std::optional<int64_t> probeEvery;
    std::optional<std::string> nudgedTwin;
    VerdictOptions verdict;
    StoreOptions store;

    void declare(ArgumentParser& parser);
    /// See ProjectOverrides for `allVariantsByDefault`.
    Project loadProject(bool allVariantsByDefault = false) const;
    TrainingRequest makeRequest(Project project, const ChangeOptions& changes = {}, MpiJob* mpi = nullptr) const;
};

}  // namespace mantissa::cli
