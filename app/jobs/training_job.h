#pragma once

#include "app/jobs/run_registry.h"
#include "app/jobs/training_request.h"
#include "engine/data/dataset.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/generation/decode_comparison.h"
#include "engine/runs/store/store_writer.h"

namespace mantissa {

/// Checks that the project can be trained, and opens its data. If the data needs a larger model, as a larger vocabulary
/// does, this updates the project's graph. Throws InputError.
OpenedData openForTraining(Project& project, const Cancelled& cancelled);

/// A snapshot of a text model in training, from which text can be generated.
struct TrainedText {
    Project project;  // See TrainingJob::projectAsRun().
    DecodeRequest decodeRequest;
    int64_t steps;
};

/// An experiment with its data, recorded in the store. The window and the command line both train through it.
class TrainingJob {
public:
    enum class Recording {
        Yes,
        /// Nothing is written to the store. This is for MPI ranks other than 0, and for checking that a project trains.
        No,
    };

    /// Loads and checks everything before it adds a run to the store, or changes one there. Throws InputError.
    explicit TrainingJob(TrainingRequest request, Recording recording = Recording::Yes);

    /// The summary of each variant's run, as it was before this job's first step.
    const std::vector<RunLog>& runs() const { return registry_.runs(); }

    /// The serious hazards of each variant. The list is empty for runs that continue from a checkpoint or a fix.
    const std::vector<std::vector<Hazard>>& hazards() const { return hazards_; }

    /// Trains on the calling thread. `sink` sees every record that is written to the store, except checkpoints. If
    /// the store can no longer be written, the run stops.
    void run(RunControl& control, const RecordSink& sink);
    /// Waits until the store has everything. Throws if it could not be written.
    void finish() { writer_->finish(); }
    /// Returns the warnings that the StoreWriter has raised since the last call.
    std::vector<std::string> takeWarnings() { return writer_->takeWarnings(); }

    /// Returns the project with the preprocessing that was fitted to its data, on which the trained weights depend.
    Project projectAsRun() const;
    /// Returns projectAsRun() with only that variant, and with its current weights and optimizer state.
    Project projectAsTrained(size_t variant) const;
    std::vector<NamedArray> weights(size_t variant) const { return experiment_.weights(variant); }
    /// Returns null unless the data is text and there is a twin. Call it only between steps, for example from the sink
    /// when it receives a validation.
    std::shared_ptr<const TrainedText> trainedText() const;

private:
    /// Whether the data is that of the stored run which this job continues. It is true if there is no such run.
    bool hasTheSameData() const;
    /// Loads the checkpoints or the overflow snapshot into the experiment, if the request continues stored runs.
    void restoreFromStoredRuns();
    /// Returns the reasons why training the project from the start would not reproduce this fork or fixed run. It also
    /// announces a change of data. See LaunchSettings::caveats.
    std::vector<std::string> collectCaveats();
    /// Fills hazards_, and announces the data's notices and any epsilon that underflows.
    void reviewHazards();
    /// Emits the announcements, and for a fix replays the parent's records from before the overflow.
    void announceStart(const RecordSink& sink) const;

    TrainingRequest request_;
    Project requestedProject_;  // The project before its model was adapted to the data.
    Devices devices_;
    OpenedData data_;
    std::string dataDigest_, firstBatchDigest_;
    Experiment experiment_;
    int64_t latestStep_ = 0;
    std::vector<std::vector<Hazard>> hazards_;
    std::vector<Record> announcements_;  // The events to emit before the first step.
    RunRegistry registry_;  // It comes before writer_, so that the lock on the runs outlasts the last write.
    std::unique_ptr<StoreWriter> writer_;
};

}  // namespace mantissa
