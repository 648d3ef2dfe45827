#include "app/jobs/training_job.h"

#include "app/jobs/fingerprints.h"

namespace mantissa {
namespace {

std::vector<std::string> fingerprintsOf(const Project& project) {
    std::vector<std::string> all;
    all.reserve(project.variants.size());
    for (const Variant& variant : project.variants) all.push_back(fingerprintOf(project, variant));
    return all;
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
    : request_(std::move(request)),
      fingerprints_(fingerprintsOf(request_.project)),
      devices_(openDevices(request_.backend, request_.project.recipe.replicas,
                           request_.mpi == nullptr ? nullptr : &request_.mpi->workers())),
      data_(openForTraining(request_.project, request_.cancelled)),
      experiment_(setupOf(request_, *devices_.team), *data_.source, *devices_.first) {
    const Batch first = data_.source->training(1);
    const std::string dataDigest = digestOf(*data_.source, first);
    goOnFromEarlierRuns(dataDigest);
    if (request_.mpi != nullptr)
        request_.mpi->start(digestOfSettings(request_.project) + dataDigest + text(request_.twin));
    if (recording == Recording::No) return;

    Resumed* const resumed = request_.resumed.get();
    if (!request_.takenUp && (resumed == nullptr || resumed->backups.empty())) reviewHazards();
    resumed == nullptr || resumed->forks ? registerRuns(first, dataDigest) : reopenRuns();
    if (resumed != nullptr) resumed->backups.clear();  // They are as large as all that is being trained.
    std::vector<int64_t> ids(runs_.size());
    std::ranges::transform(runs_, ids.begin(), [](const RunLog& run) { return run.info.id; });
    writer_ = std::make_unique<StoreWriter>(request_.store, ids);
}

void TrainingJob::goOnFromEarlierRuns(const std::string& dataDigest) {
    if (const TakenUp* const taken = request_.takenUp.get()) {
        const auto wasSkipped = [&](const StepRecord& step) {
            return step.skipped && step.step < taken->checkpoint.step;
        };
        experiment_.takeUp(taken->checkpoint, std::ranges::count_if(taken->parent.steps, wasSkipped));
    }
    const Resumed* const resumed = request_.resumed.get();
    if (resumed == nullptr) return;
    latestStep_ = resumed->step();
    if (!resumed->forks && resumed->dataDigest != dataDigest) {
        refuse(request_.project.data.path.string(),
               ": this is not the data that the run was trained on, as its length or its first batch has changed. Name "
               "that with --data, or go on with this in a new run with `mantissa fork`.");
    }
    if (resumed->forks && latestStep_ >= experiment_.totalSteps()) {
        refuse("the backup is of step ", latestStep_, ", and the fork would end at step ", experiment_.totalSteps(),
               ". Give it more --steps or --epochs, counted from the run's start.");
    }
    if (!resumed->backups.empty())
        within("the backup does not fit the model", [&] { experiment_.resume(resumed->backups); });
}

Project TrainingJob::projectAsRun() const {
    Project project = request_.project;
    project.data.vocabulary = data_.vocabulary;
    if (!data_.coding) return project;
    project.data.coding = data_.coding;
    project.data.target = data_.coding->target;
    std::vector<std::string>& names = project.data.features.emplace();
    for (const FeatureCoding& feature : data_.coding->features) names.push_back(feature.name);
    return project;
}

Project TrainingJob::projectAsTrained(size_t variant) const {
    Project project = projectAsRun();
    project.variants = {project.variants.at(variant)};
    project.variants.front().policies = experiment_.trainer(variant).runner().policies();
    project.optimizerState = std::make_shared<const OptimizerState>(experiment_.optimizerState(variant));
    return project;
}

Project trainedProjectOf(TrainingRequest request) {
    request.resumed->forks = false;
    const TrainingJob job(std::move(request), TrainingJob::Recording::No);
    Project project = job.projectAsTrained(0);
    project.weights = sharedWeights(job.weights(0));
    project.weightsPath.clear();
    return project;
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
