#include "app/jobs/training_job.h"

#include "app/jobs/run_fingerprint.h"
#include "app/jobs/trained_model.h"
#include "engine/data/data_digest.h"
#include "engine/data/fitted_preprocessing.h"
#include "engine/runs/store/file_system.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {
namespace {

/// Checks that the store can be written. This comes before opening the data, which may take minutes.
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

/// Returns the digest of the data, or an empty string if neither the store nor another rank needs it.
std::string dataDigestIfNeeded(const TrainingRequest& request, TrainingJob::Recording recording) {
    if (recording == TrainingJob::Recording::No && request.mpi == nullptr) return "";
    return request.knownDataDigest ? *request.knownDataDigest : digestOfData(request.project.data, request.cancelled);
}

Experiment::Setup makeExperimentSetup(const TrainingRequest& request, ReplicaGroup& group) {
    const Project& project = request.project;
    return {.graph = project.graph,
            .weights = *project.weights,
            .training = project.training,
            .variants = project.variants,
            .twin = request.twin,
            .stepsPerExecution = request.stepsPerExecution,
            .probes = request.probes && group.rank() == 0,
            .optimizerState = project.optimizerState.get(),
            .changes = request.changes,
            .checkpoints = request.checkpoints.isOn ? std::optional(request.checkpoints) : std::nullopt,
            .group = &group,
            .waitsItsTurn = request.waitsItsTurn,
            .keepsSnapshots = request.checkpoints.isOn};
}

}  // namespace

OpenedData openForTraining(Project& project, const Cancelled& cancelled) {
    checkTrainable(project);
    OpenedData data = openData(project, makeTask(project.graph, project.training).objectives, cancelled);
    if (data.graph) project.graph = *data.graph;
    const std::vector<std::string> ownNotices = projectNotices(project);
    data.notices.insert(data.notices.begin(), ownNotices.begin(), ownNotices.end());
    return data;
}

TrainingJob::TrainingJob(TrainingRequest request, Recording recording)
    : request_(withWritableStore(std::move(request), recording)),
      requestedProject_(request_.project),
      devices_(openDevices(request_.backend, request_.project.training.replicas,
                           request_.mpi == nullptr ? nullptr : &request_.mpi->workers())),
      data_(openForTraining(request_.project, request_.cancelled)),
      dataDigest_(dataDigestIfNeeded(request_, recording)),
      experiment_(makeExperimentSetup(request_, *devices_.group), *data_.source, *devices_.first),
      registry_(request_, devices_) {
    const Batch first = data_.source->training(1);
    firstBatchDigest_ = digestOfFirstBatch(*data_.source, first);
    restoreFromStoredRuns();
    if (request_.mpi != nullptr)
        request_.mpi->start(
            digestOfSettings(request_.project) + dataDigest_ + firstBatchDigest_ + std::to_string(request_.twin),
            devices_.first->info().name);
    if (!devices_.group->any(!devices_.canConnect)) devices_.group->connectDevices(*devices_.first);
    if (recording == Recording::No) return;

    ResumeSource* const resumed = request_.resumeFrom.get();
    if (!request_.fixFrom && (resumed == nullptr || resumed->checkpoints.empty())) reviewHazards();
    const std::vector<std::string> caveats = collectCaveats();
    if (resumed == nullptr || resumed->isFork) {
        registry_.registerRuns({requestedProject_, projectAsRun(), experiment_, first, data_.source->stepsPerEpoch(),
                                dataDigest_, firstBatchDigest_, caveats});
    } else {
        std::ranges::move(registry_.reopenRuns(), std::back_inserter(announcements_));
    }
    if (resumed != nullptr) resumed->checkpoints.clear();  // They take as much memory as the models being trained.
    writer_ = std::make_unique<StoreWriter>(request_.store, registry_.ids());
}

bool TrainingJob::hasTheSameData() const {
    const std::optional<LaunchSettings>& original = request_.originalLaunch;
    return !original || (original->firstBatchDigest == firstBatchDigest_ &&
                         original->dataDigest.value_or(dataDigest_) == dataDigest_);
}

std::vector<std::string> TrainingJob::collectCaveats() {
    std::vector<std::string> caveats;
    if (request_.originalLaunch) caveats = request_.originalLaunch->caveats;
    const ResumeSource* const resumed = request_.resumeFrom.get();
    const auto addCaveat = [&](int64_t step, const char* why) {
        caveats.push_back(fmt::format("after step {}, where {}.", step, why));
    };
    if (request_.fixFrom && request_.project.training.earlyStopping && request_.fixFrom->overflowSnapshot.step > 1)
        addCaveat(request_.fixFrom->overflowSnapshot.step - 1, "a fix began early stopping afresh");
    if (resumed == nullptr || !resumed->isFork) return caveats;
    const Checkpoint& checkpoint = resumed->checkpoints.front();
    if (checkpoint.progress.totals.status == RunStatus::Failed)
        addCaveat(latestStep_, "it was forked from a run that had failed");
    if (checkpoint.progress.totals.status == RunStatus::Finished && request_.project.training.earlyStopping)
        addCaveat(latestStep_, "it was forked from a run that had ended under early stopping");
    if (hasTheSameData()) return caveats;
    caveats.push_back(fmt::format("up to step {}, as those steps were taken on other data.", latestStep_));
    announcements_.push_back({0, EventRecord{.type = EventType::Change,
                                             .step = latestStep_,
                                             .message = fmt::format("After step {}, it trains on other data: {}.",
                                                                    latestStep_, request_.project.data.source()),
                                             .change = Change{.data = dataDigest_}}});
    if (projectAsRun().data.hasPreprocessing() && !requestedProject_.data.hasPreprocessing())
        data_.notices.emplace_back("The run did not keep how its data was encoded, so this data decides that anew.");
    for (const std::string& notice : data_.notices)
        announcements_.push_back({0, EventRecord::notice(latestStep_, notice)});
    return caveats;
}

void TrainingJob::restoreFromStoredRuns() {
    if (!hasTheSameData() && !(request_.resumeFrom && request_.resumeFrom->isFork)) {
        refuse(
            "{}: this is not the data that the run was trained on, as it or its validation data has changed. Name that "
            "with --data, or go on with this in a new run with `mantissa fork`.",
            request_.project.data.source());
    }
    if (const FixSource* const fixSource = request_.fixFrom.get()) {
        const auto wasSkipped = [&](const StepRecord& step) {
            return step.skipped && step.step < fixSource->overflowSnapshot.step;
        };
        experiment_.resumeFromOverflow(fixSource->overflowSnapshot,
                                       std::ranges::count_if(fixSource->parent.steps, wasSkipped));
    }
    const ResumeSource* const resumed = request_.resumeFrom.get();
    if (resumed == nullptr) return;
    latestStep_ = resumed->step();
    if (resumed->isFork && latestStep_ >= experiment_.totalSteps()) {
        refuse(
            "the backup is of step {}, and the fork would end at step {}. Give it more --steps or --epochs, counted "
            "from the run's start.",
            latestStep_, experiment_.totalSteps());
    }
    if (!resumed->checkpoints.empty())
        within("the backup does not fit the model", [&] { experiment_.resume(resumed->checkpoints); });
}

Project TrainingJob::projectAsRun() const {
    Project project = request_.project;
    project.data = withFittedPreprocessing(project.data, data_);
    return project;
}

Project TrainingJob::projectAsTrained(size_t variant) const {
    Project project = projectAsRun();
    project.variants = {project.variants.at(variant)};
    return withTrainingState(std::move(project),
                             {sharedWeights(weights(variant)), experiment_.optimizerState(variant),
                              experiment_.trainer(variant).runner().policies(), experiment_.learningRate()});
}

std::shared_ptr<const TrainedText> TrainingJob::trainedText() const {
    if (!(data_.vocabulary || request_.project.tokenizer) || !request_.twin) return nullptr;
    TrainedText trained{projectAsRun(), {}, latestStep_};
    // A model that cannot generate text still trains, and the Decode page says why it cannot.
    if (whyRefused([&] { trained.decodeRequest = makeDecodeRequest(trained.project); })) return nullptr;
    for (size_t i = 0; DecodeVariant & variant : trained.decodeRequest.variants)
        variant.weights = sharedWeights(weights(i++));
    trained.decodeRequest.twinWeights = sharedWeights(experiment_.twinWeights());
    return std::make_shared<const TrainedText>(std::move(trained));
}

void TrainingJob::reviewHazards() {
    const Project& project = request_.project;
    if (project.training.strategy == Strategy::MultiWorker && request_.mpi == nullptr)
        data_.notices.emplace_back("There is only one worker. For more, start `mantissa train` under mpirun.");
    for (const Variant& variant : project.variants) {
        const size_t index = hazards_.size();
        for (const std::string& notice : data_.notices)
            announcements_.push_back({index, EventRecord::notice(0, notice)});
        if (request_.twin && !experiment_.hasTwin(index)) {
            const std::string notice = fmt::format(
                "It has no float32 twin, as the twin follows the first variant's framework, {}. Train it alone for "
                "one.",
                kFrameworks.of(project.variants.front().policies.framework));
            announcements_.push_back({index, EventRecord::notice(0, notice)});
        }
        std::vector<Hazard>& serious = hazards_.emplace_back();
        for (const Hazard& hazard :
             findHazards({project.graph, lower(project.graph, variant.policies), *project.weights, project.training,
                          variant, data_.ranges, devices_.first->info()})) {
            if (hazard.serious) serious.push_back(hazard);
            if (hazard.serious || hazard.kind != HazardKind::EpsilonUnderflow) continue;
            const bool ofLayer = !hazard.layers.empty();
            announcements_.push_back({index, EventRecord{.type = EventType::Finding,
                                                         .message = hazard.message,
                                                         .layer = ofLayer ? hazard.layers.front() : "",
                                                         .pass = ofLayer ? StepPass::Forward : StepPass::Update,
                                                         .finding = Finding{FindingKind::Epsilon}}});
        }
    }
}

void TrainingJob::announceStart(const RecordSink& sink) const {
    std::ranges::for_each(announcements_, sink);
    if (!request_.fixFrom) return;
    for (const Record& record : request_.fixFrom->parent.records(0)) {
        if (stepOf(record) < request_.fixFrom->overflowSnapshot.step) sink(record);
    }
}

void TrainingJob::run(RunControl& control, const RecordSink& sink) {
    const RecordSink storeAndForward = [&](const Record& record) {
        if (!writer_) return;
        writer_->post(record);
        if (writer_->hasFailed()) control.stop();
        if (!std::holds_alternative<Checkpoints>(record.body)) sink(record);
    };
    announceStart(storeAndForward);
    experiment_.run(control, [&](const Record& record) {
        for (const std::string& notice : data_.source->takeNotices()) {
            for (size_t variant = 0; variant < runs().size(); ++variant)
                storeAndForward({variant, EventRecord::notice(latestStep_, notice)});
        }
        if (const auto* step = std::get_if<StepRecord>(&record.body)) latestStep_ = step->step;
        const auto* const predictions = std::get_if<PredictionsRecord>(&record.body);
        if (predictions == nullptr) return storeAndForward(record);
        PredictionsRecord named = *predictions;
        named.classes = data_.classes;
        storeAndForward({record.variant, std::move(named)});
    });
}

}  // namespace mantissa
