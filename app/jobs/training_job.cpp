#include "app/jobs/training_job.h"

#include "app/jobs/fingerprints.h"
#include "app/jobs/trained_model.h"
#include "engine/data/data_digest.h"
#include "engine/data/trained_coding.h"
#include "engine/store/file_system.h"

namespace mantissa {
namespace {

/// It is checked ahead of the data, which may take minutes to read.
TrainingRequest withWritableStore(TrainingRequest request, TrainingJob::Recording recording) {
    std::error_code ignored;
    if (recording == TrainingJob::Recording::Yes && std::filesystem::exists(request.store, ignored))
        requireWritableStore(request.store);
    return request;
}

int64_t stepOf(const Record& record) {
    return std::visit(
        [](const auto& body) -> int64_t {
            if constexpr (requires { body.step; }) return body.step;
            return 0;
        },
        record.body);
}

Experiment::Setup setupOf(const TrainingRequest& request, Team& team) {
    const Project& project = request.project;
    return {project.graph,
            *project.weights,
            project.recipe,
            project.variants,
            request.twin,
            request.stepsPerExecution,
            request.probes && team.rank() == 0,
            project.optimizerState.get(),
            request.changes,
            request.backups,
            &team};
}

}  // namespace

OpenedData openForTraining(Project& project, const Cancelled& cancelled) {
    checkTrainable(project);
    OpenedData data = openData(project, makeTask(project.graph, project.recipe).objectives, cancelled);
    if (data.graph) project.graph = *data.graph;
    const std::vector<std::string> own = noticesOf(project);
    data.notices.insert(data.notices.begin(), own.begin(), own.end());
    return data;
}

TrainingJob::TrainingJob(TrainingRequest request, Recording recording)
    : request_(withWritableStore(std::move(request), recording)),
      asked_(request_.project),
      devices_(openDevices(request_.backend, request_.project.recipe.replicas,
                           request_.mpi == nullptr ? nullptr : &request_.mpi->workers())),
      data_(openForTraining(request_.project, request_.cancelled)),
      dataDigest_(recording == Recording::Yes || request_.mpi != nullptr
                      ? digestOfData(request_.project.data, request_.cancelled)
                      : ""),
      experiment_(setupOf(request_, *devices_.team), *data_.source, *devices_.first) {
    const Batch first = data_.source->training(1);
    firstBatchDigest_ = digestOfFirstBatch(*data_.source, first);
    goOnFromEarlierRuns();
    if (request_.mpi != nullptr)
        request_.mpi->start(digestOfSettings(request_.project) + dataDigest_ + firstBatchDigest_ + text(request_.twin));
    if (recording == Recording::No) return;

    Resumed* const resumed = request_.resumed.get();
    if (!request_.takenUp && (resumed == nullptr || resumed->backups.empty())) reviewHazards();
    noteDepartures();
    resumed == nullptr || resumed->forks ? registerRuns(first) : reopenRuns();
    if (resumed != nullptr) resumed->backups.clear();  // They are as large as all that is being trained.
    std::vector<int64_t> ids(runs_.size());
    std::ranges::transform(runs_, ids.begin(), [](const RunLog& run) { return run.info.id; });
    writer_ = std::make_unique<StoreWriter>(request_.store, ids);
}

bool TrainingJob::hasTheSameData() const {
    const std::optional<Launch>& earlier = request_.earlier;
    return !earlier ||
           (earlier->firstBatchDigest == firstBatchDigest_ && earlier->dataDigest.value_or(dataDigest_) == dataDigest_);
}

void TrainingJob::noteDepartures() {
    if (request_.earlier) caveats_ = request_.earlier->caveats;
    const Resumed* const resumed = request_.resumed.get();
    const auto departs = [&](int64_t step, const char* why) {
        caveats_.push_back(text("after step ", step, ", where ", why, '.'));
    };
    if (request_.takenUp && request_.project.recipe.earlyStopping && request_.takenUp->checkpoint.step > 1)
        departs(request_.takenUp->checkpoint.step - 1, "a fix began early stopping afresh");
    if (resumed == nullptr || !resumed->forks) return;
    const Backup& backup = resumed->backups.front();
    if (backup.progress.tally.status == RunStatus::Failed)
        departs(latestStep_, "it was forked from a run that had failed");
    if (backup.progress.tally.status == RunStatus::Finished && request_.project.recipe.earlyStopping)
        departs(latestStep_, "it was forked from a run that had ended under early stopping");
    if (hasTheSameData()) return;
    caveats_.push_back(text("up to step ", latestStep_, ", as those steps were taken on other data."));
    announcements_.push_back({0, EventRecord{latestStep_,
                                             "",
                                             EventRecord::kChange,
                                             text("After step ", latestStep_,
                                                  ", it trains on other data: ", request_.project.data.source(), '.'),
                                             "",
                                             {},
                                             {},
                                             Change{.data = dataDigest_}}});
    if (projectAsRun().data.hasCoding() && !asked_.data.hasCoding())
        data_.notices.emplace_back("The run did not keep how its data was encoded, so this data decides that anew.");
    for (const std::string& notice : data_.notices)
        announcements_.push_back({0, EventRecord{latestStep_, "", "", notice}});
}

void TrainingJob::goOnFromEarlierRuns() {
    if (!hasTheSameData() && !(request_.resumed && request_.resumed->forks)) {
        refuse(request_.project.data.source(),
               ": this is not the data that the run was trained on, as it or its validation data has changed. Name "
               "that with --data, or go on with this in a new run with `mantissa fork`.");
    }
    if (const TakenUp* const taken = request_.takenUp.get()) {
        const auto wasSkipped = [&](const StepRecord& step) {
            return step.skipped && step.step < taken->checkpoint.step;
        };
        experiment_.takeUp(taken->checkpoint, std::ranges::count_if(taken->parent.steps, wasSkipped));
    }
    const Resumed* const resumed = request_.resumed.get();
    if (resumed == nullptr) return;
    latestStep_ = resumed->step();
    if (resumed->forks && latestStep_ >= experiment_.totalSteps()) {
        refuse("the backup is of step ", latestStep_, ", and the fork would end at step ", experiment_.totalSteps(),
               ". Give it more --steps or --epochs, counted from the run's start.");
    }
    if (!resumed->backups.empty())
        within("the backup does not fit the model", [&] { experiment_.resume(resumed->backups); });
}

Project TrainingJob::projectAsRun() const {
    Project project = request_.project;
    project.data = withCoding(project.data, data_);
    return project;
}

Project TrainingJob::projectAsTrained(size_t variant) const {
    Project project = projectAsRun();
    project.variants = {project.variants.at(variant)};
    return withTraining(std::move(project),
                        {sharedWeights(weights(variant)), experiment_.optimizerState(variant),
                         experiment_.trainer(variant).runner().policies(), experiment_.learningRate()});
}

std::shared_ptr<const TrainedText> TrainingJob::trainedText() const {
    if (!data_.vocabulary || !request_.twin) return nullptr;
    TrainedText trained{projectAsRun(), {}, latestStep_};
    trained.contest = contestOf(trained.project);
    for (size_t i = 0; Contender & variant : trained.contest.variants) variant.weights = sharedWeights(weights(i++));
    trained.contest.twinWeights = sharedWeights(experiment_.twinWeights());
    return std::make_shared<const TrainedText>(std::move(trained));
}

void TrainingJob::reviewHazards() {
    const Project& project = request_.project;
    if (project.recipe.strategy == Strategy::MultiWorker && request_.mpi == nullptr)
        data_.notices.emplace_back("There is only one worker. For more, start `mantissa train` under mpirun.");
    for (const Variant& variant : project.variants) {
        const size_t index = hazards_.size();
        for (const std::string& notice : data_.notices)
            announcements_.push_back({index, EventRecord{0, "", "", notice}});
        std::vector<Hazard>& serious = hazards_.emplace_back();
        for (const Hazard& hazard :
             findHazards({project.graph, lower(project.graph, variant.policies), *project.weights, project.recipe,
                          variant, data_.ranges, devices_.first->info()})) {
            if (hazard.serious) serious.push_back(hazard);
            if (hazard.serious || hazard.id != "epsilon-underflow") continue;
            const bool ofLayer = !hazard.layers.empty();
            announcements_.push_back(
                {index, EventRecord{0, ofLayer ? hazard.layers.front() : "", ofLayer ? "forward" : "update",
                                    hazard.message, "", Finding{Trouble::Epsilon}}});
        }
    }
}

void TrainingJob::announceStart(const RecordSink& sink) const {
    std::ranges::for_each(announcements_, sink);
    if (!request_.takenUp) return;
    for (const Record& record : request_.takenUp->parent.records(0)) {
        if (stepOf(record) < request_.takenUp->checkpoint.step) sink(record);
    }
}

void TrainingJob::run(RunControl& control, const RecordSink& sink) {
    const RecordSink both = [&](const Record& record) {
        if (!writer_) return;
        writer_->post(record);
        if (writer_->hasFailed()) control.stop();
        if (!std::holds_alternative<Backups>(record.body)) sink(record);
    };
    announceStart(both);
    experiment_.run(control, [&](const Record& record) {
        for (const std::string& notice : data_.source->takeNotices()) {
            for (size_t variant = 0; variant < runs_.size(); ++variant)
                both({variant, EventRecord{latestStep_, "", "", notice}});
        }
        if (const auto* step = std::get_if<StepRecord>(&record.body)) latestStep_ = step->step;
        const auto* const answers = std::get_if<AnswersRecord>(&record.body);
        if (answers == nullptr) return both(record);
        AnswersRecord named = *answers;
        named.classes = data_.classes;
        both({record.variant, std::move(named)});
    });
}

}  // namespace mantissa
