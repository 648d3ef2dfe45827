#pragma once

#include "app/jobs/training_request.h"
#include "engine/data/dataset.h"
#include "engine/diagnostics/hazards/hazards.h"
#include "engine/generation/decode_comparison.h"
#include "engine/runs/store/store_writer.h"

namespace mantissa {

/// The project's data, which may have the model grown to fit it. Throws InputError.
OpenedData openForTraining(Project& project, const Cancelled& cancelled);

/// A text model as far as a run has trained it.
struct TrainedText {
    Project project;  // As it is run.
    DecodeRequest decodeRequest;
    int64_t steps;
};

/// An experiment with its data, recorded in the store. The window and the command line both train through it.
class TrainingJob {
public:
    enum class Recording {
        Yes,
        /// For a worker that is not the first, and for finding out whether a project would train.
        No,
    };

    /// Loads and checks everything before it adds a run to the store, or changes one there. Throws InputError.
    explicit TrainingJob(TrainingRequest request, Recording recording = Recording::Yes);

    /// By variant, as a list has them ahead of this job's first step.
    const std::vector<RunLog>& runs() const { return runs_; }

    /// The serious hazards of each variant, by variant. None for runs that go on from others.
    const std::vector<std::vector<Hazard>>& hazards() const { return hazards_; }

    /// Trains on the calling thread. `sink` sees every record that the store is given, but for backups. If the store
    /// cannot be written any more, the run stops.
    void run(RunControl& control, const RecordSink& sink);
    /// Waits until the store has everything. Throws if it could not be written.
    void finish() { writer_->finish(); }
    /// See StoreWriter.
    std::vector<std::string> takeWarnings() { return writer_->takeWarnings(); }

    /// With the coding of its data, which trained weights depend on.
    Project projectAsRun() const;
    /// The same with only that variant, as far as it has been trained.
    Project projectAsTrained(size_t variant) const;
    std::vector<NamedArray> weights(size_t variant) const { return experiment_.weights(variant); }
    /// Null unless the data is text and there is a twin. Only between steps, as in the sink's call for a validation.
    std::shared_ptr<const TrainedText> trainedText() const;

private:
    /// Whether this is the data of the run that this one goes on from, if there is one.
    bool hasTheSameData() const;
    void goOnFromEarlierRuns();
    /// What sets a fork or a fixed run apart from a run of its project from the start.
    void noteDepartures();
    void reviewHazards();
    /// What the run has to say before its first step.
    void announceStart(const RecordSink& sink) const;

    // training_job_store.cpp
    std::string machineJson() const;
    Launch launchOf(size_t variant) const;
    void registerRuns(const Batch& first);
    void reopenRuns();

    TrainingRequest request_;
    Project asked_;  // Before the data changes the model.
    Devices devices_;
    OpenedData data_;
    std::string dataDigest_, firstBatchDigest_;
    Experiment experiment_;
    std::vector<std::string> caveats_;  // See Launch.
    int64_t latestStep_ = 0;
    std::vector<RunLog> runs_;
    std::vector<std::vector<Hazard>> hazards_;
    std::vector<Record> announcements_;
    std::shared_ptr<RunClaim> claim_;
    std::unique_ptr<StoreWriter> writer_;
};

}  // namespace mantissa
