#pragma once

#include "app/jobs/backends.h"
#include "engine/analysis/hazards.h"
#include "engine/data/dataset.h"
#include "engine/decoding/tryout.h"
#include "engine/store/store_writer.h"
#include "engine/training/experiment.h"

namespace mantissa {

/// A stored run, and the checkpoint from which it is to be mended and carried on.
struct TakenUp {
    RunLog parent;
    Checkpoint checkpoint;
};

struct TrainingRequest {
    Project project;  // With only the variants that are to run.
    Path store;
    BackendChoice backend{};
    bool twin = true;
    Cancelled cancelled{};
    int64_t stepsPerExecution = 0;  // See Experiment::Setup.
    bool probes = true;
    std::shared_ptr<const TakenUp> takenUp{};
};

/// For a new run that has the stored one's history up to that checkpoint. Throws InputError.
TrainingRequest requestToMend(const Path& store, int64_t run, int64_t checkpointStep, const BackendChoice& backend);

/// Equal for runs of the same settings and starting weights, while the data's files stay as they are.
std::string fingerprintOf(Project project, const Variant& variant);

/// The project's data, which may have the model grown to fit it. Throws InputError.
OpenedData openForTraining(Project& project, const Cancelled& cancelled);

/// A text model as far as a run has trained it.
struct TrainedText {
    Project project;  // As it is run.
    Contest contest;
    int64_t steps;
};

/// An experiment with its data, recorded in the store. The window and the command line both train through it.
class TrainingJob {
public:
    /// Loads and checks everything before it adds a run to the store. Throws InputError.
    explicit TrainingJob(TrainingRequest request);

    /// By variant.
    const std::vector<RunInfo>& runs() const { return runs_; }

    /// The serious hazards of each variant, by variant.
    std::vector<std::vector<Hazard>> hazards() const;

    /// Trains on the calling thread. `sink` sees every record that the store is given.
    void run(RunControl& control, const RecordSink& sink);
    /// Waits until the store has everything. Throws if it could not be written.
    void finish() { writer_->finish(); }

    /// With the coding of its table or text, which trained weights depend on.
    Project projectAsRun() const;
    std::vector<NamedArray> weights(size_t variant) const { return experiment_.weights(variant); }
    OptimizerState optimizerState(size_t variant) const { return experiment_.optimizerState(variant); }
    /// Null unless the data is text and there is a twin. Only between steps, as in the sink's call for a validation.
    std::shared_ptr<const TrainedText> trainedText() const;

private:
    void registerRuns();
    /// Of each variant, with those that are not serious.
    std::vector<Hazard> hazardsOf(const Variant& variant) const;
    /// What the run has to say before its first step.
    void announceStart(const RecordSink& sink) const;

    TrainingRequest request_;
    std::vector<std::string> fingerprints_;  // Of what was asked for, before the data changes the model.
    std::unique_ptr<Backend> backend_;
    OpenedData data_;  // Its notices become events at step 0.
    Experiment experiment_;
    int64_t latestStep_ = 0;
    std::vector<RunInfo> runs_;
    std::unique_ptr<StoreWriter> writer_;
};

}  // namespace mantissa
