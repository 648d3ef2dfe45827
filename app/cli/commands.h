#pragma once

// Each verb returns the exit status, and throws InputError for bad arguments or input.

#include "app/cli/options.h"
#include "app/jobs/model_output.h"
#include "app/jobs/training_job.h"

namespace mantissa::cli {

int train(const Options& options);
int resume(const Options& options);
int fork(const Options& options);
int predict(const Options& options);
/// What predict does without --out.
int decode(const Options& options);
int check(const Options& options);
int preview(const Options& options);
int round(const Options& options);
int listRuns(const Options& options);
int renameRun(const Options& options);
int annotateRun(const Options& options);
int deleteRuns(const Options& options);
int exportRuns(const Options& options);
int listDevices(const Options& options);
int explain(const Options& options);
int compare(const Options& options);
int sweep(const Options& options);
int advise(const Options& options);
int profile(const Options& options);
int lesson(const Options& options);

// train.cpp

/// From this call on, Ctrl+C ends the work in good order and not the process.
Cancelled cancelledBySignals();
TrainingRequest requestedTraining(Project project, const Options& options, MpiJob* mpi = nullptr);
/// --steps-per-execution and --backup-every, where they are given, and the command as it was typed.
void applyPace(const Options& options, TrainingRequest& request);
/// --data, for a command that goes on from a stored run.
void applyMovedData(const Options& options, TrainingRequest& request);
/// Trains, reports and saves as the options say. --save takes that variant.
int carryOut(const TrainingRequest& request, const Options& options, std::optional<size_t> savedVariant = {});
/// Runs `work` as a worker if mpirun has started this process, and else with null.
int asWorker(const std::function<int(MpiJob*)>& work);

// saving.cpp

/// The file that --save names, if it is given. Throws an InputError if the project's model cannot be saved there.
std::optional<ModelOutput> requestedSave(const Project& project, const Options& options);
/// The model that a run has left, unless that would put a failed run's weights in place of an earlier model.
bool saveTrained(const ModelOutput& out, const Project& trained, const RunLog& run);
/// The same from the store.
bool saveStored(Store& store, int64_t run, const Path& path);
/// With no steps and no data there is no run, only weights to write.
int saveUntrained(Project project, const Options& options);

// requested.cpp

/// The model with the options applied, and only the variants that they choose.
/// Without a model, it is the one proposed for the data. `ownData` receives the data that the model came with.
Project requestedProject(const Options& options, DataSpec* ownData = nullptr);
/// --policy, --layer-policy and --update.
Policies requestedPolicies(const Options& options, const Graph& graph, Policies policies);
/// Adds what --at asks for, none of which may come before `firstStep`.
void addRequestedChanges(const Options& options, const Project& project, PlannedChanges& changes,
                         int64_t firstStep = 0);
/// On standard error.
void printNotices(const std::vector<std::string>& notices);
void printNotices(const Project& project);
void warnIfUntrained(const Project& project, const Options& options);
Path requestedStore(const Options& options);
/// Each once, in the order given.
std::vector<int64_t> requestedRuns(Store& store, const Options& options);
}  // namespace mantissa::cli
