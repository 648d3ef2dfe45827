#include "app/jobs/training_job.h"

#include <QCryptographicHash>
#include <QDateTime>
#include <QDir>
#include <QSysInfo>

#include "engine/analysis/memory_use.h"
#include "engine/files/json.h"
#include "engine/files/project_json.h"

namespace mantissa {
namespace {

/// A folder's own entries are enough: adding or removing a file changes the folder that holds it.
std::string stampOf(const Path& path) {
    const auto stamp = [](const QFileInfo& file) {
        return text(file.size(), ' ', file.lastModified().toMSecsSinceEpoch(), ';');
    };
    const QFileInfo file(QFile::decodeName(path.c_str()));
    std::string stamps = file.exists() ? stamp(file) : "";
    if (!file.isDir()) return stamps;
    for (const QFileInfo& entry :
         QDir(file.filePath()).entryInfoList(QDir::AllEntries | QDir::NoDotAndDotDot, QDir::Name))
        stamps += stamp(entry);
    return stamps;
}

std::vector<std::string> fingerprintsOf(const Project& project) {
    std::vector<std::string> all;
    all.reserve(project.variants.size());
    for (const Variant& variant : project.variants) all.push_back(fingerprintOf(project, variant));
    return all;
}

/// All that the parent recorded ahead of the checkpoint's step.
void retell(const TakenUp& taken, const RecordSink& sink) {
    const auto retellAll = [&](const auto& records) {
        for (const auto& record : records) {
            if (record.step < taken.checkpoint.step) sink({0, record});
        }
    };
    retellAll(taken.parent.steps);
    retellAll(taken.parent.validations);
    retellAll(taken.parent.probes);
    retellAll(taken.parent.events);
}

std::string machineJson(const BackendInfo& backend) {
    JsonFields fields{{"mantissa", MANTISSA_VERSION},
                      {"system", QSysInfo::prettyProductName().toStdString()},
                      {"compiler", __VERSION__},
                      {"device", backend.device}};
    fields.insert(fields.end(), backend.details.begin(), backend.details.end());
    return jsonLine(fields);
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

std::string fingerprintOf(Project project, const Variant& variant) {
    project.variants = {variant};
    project.offsets.clear();
    project.description.clear();
    QCryptographicHash hash(QCryptographicHash::Sha1);
    hash.addData(QByteArray::fromStdString(MANTISSA_VERSION + projectJson(project, {}) + stampOf(project.data.path) +
                                           stampOf(project.data.validationPath)));
    for (const auto& entry : *project.weights) {
        const auto bytes =
            std::visit([](const auto& values) { return std::as_bytes(std::span(values)); }, entry.second.values);
        hash.addData(QByteArray::fromRawData(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
    }
    return hash.result().toHex().toStdString();
}

TrainingRequest requestToMend(const Path& store, int64_t run, int64_t checkpointStep, const BackendChoice& backend) {
    Store opened(store, Store::Access::Existing);
    auto taken = std::make_shared<const TakenUp>(TakenUp{opened.load(run), opened.checkpoint(run, checkpointStep)});
    TrainingRequest request{parseProject(opened.projectOf(run), {}), store, backend,
                            taken->checkpoint.twin.has_value()};
    request.probes = taken->parent.tally.probeShare.has_value() || !taken->parent.probes.empty();
    // The checkpoint's weights stand in for the file's, which may be gone.
    if (!request.project.weightsPath.empty()) request.project.weights = {taken, &taken->checkpoint.own.state};
    request.takenUp = std::move(taken);
    return request;
}

TrainingJob::TrainingJob(TrainingRequest request)
    : request_(std::move(request)),
      fingerprints_(fingerprintsOf(request_.project)),
      backend_(makeBackend(request_.backend)),
      data_(openForTraining(request_.project, request_.cancelled)),
      experiment_({request_.project.graph, *request_.project.weights, request_.project.recipe,
                   request_.project.variants, request_.twin, request_.stepsPerExecution, request_.probes,
                   request_.project.optimizerState.get()},
                  *data_.source, *backend_) {
    if (const TakenUp* const taken = request_.takenUp.get()) {
        const auto wasSkipped = [&](const StepRecord& step) {
            return step.skipped && step.step < taken->checkpoint.step;
        };
        experiment_.takeUp(taken->checkpoint, std::ranges::count_if(taken->parent.steps, wasSkipped));
    }
    registerRuns();
}

void TrainingJob::registerRuns() {
    const Project& project = request_.project;
    const BackendInfo backend = backend_->info();
    const std::string machine = machineJson(backend);
    const Batch first = data_.source->training(1);
    const auto memoryUnder = [&](const Policies& policies) {
        InputSizes sizes = lower(project.graph, {}).openInputs;
        for (auto& [input, size] : sizes) size = withoutBatch(first.inputs.at(input).shape);
        const LoweredModel model = lowerSound(project.graph, sizes, policies, {.training = true});
        return memoryUse(model, optimizerRule(project.recipe.optimizer), policies.update, first.rows).total();
    };
    Store store(request_.store, Store::Access::CreateIfMissing);
    std::vector<int64_t> ids;
    for (const Variant& variant : project.variants) {
        const Trainer& trainer = experiment_.trainer(ids.size());
        RunInfo info{.experiment = ids.empty() ? 0 : ids.front(),
                     .title = project.title,
                     .variant = variant.name,
                     .policy = variant.policies.describe(),
                     .backend = backend.name,
                     .arithmetic = backend.describeArithmetic(trainer.runner().layerPolicies()),
                     .scaling = trainer.scaler().mode(),
                     .hasTwin = request_.twin,
                     .plannedSteps = experiment_.totalSteps(),
                     .stepsPerEpoch = data_.source->stepsPerEpoch(),
                     .batchSize = first.rows,
                     .memory = memoryUnder(variant.policies),
                     .twinMemory = memoryUnder({}),
                     .fingerprint = fingerprints_[ids.size()],
                     .parent = request_.takenUp ? request_.takenUp->parent.info.id : 0};
        Project alone = project;
        alone.variants = {variant};
        store.begin(info, projectJson(alone, {}), machine);
        ids.push_back(info.id);
        runs_.push_back(std::move(info));
    }
    writer_ = std::make_unique<StoreWriter>(request_.store, ids);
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

std::shared_ptr<const TrainedText> TrainingJob::trainedText() const {
    if (!data_.vocabulary || !request_.twin) return nullptr;
    TrainedText trained{projectAsRun(), {}, latestStep_};
    trained.contest = contestOf(trained.project);
    for (size_t i = 0; Contender & variant : trained.contest.variants) variant.weights = sharedWeights(weights(i++));
    trained.contest.twinWeights = sharedWeights(experiment_.twinWeights());
    return std::make_shared<const TrainedText>(std::move(trained));
}

std::vector<Hazard> TrainingJob::hazardsOf(const Variant& variant) const {
    const Project& project = request_.project;
    return findHazards({project.graph, lower(project.graph, variant.policies), *project.weights, project.recipe,
                        variant, data_.ranges, backend_->info()});
}

std::vector<std::vector<Hazard>> TrainingJob::hazards() const {
    std::vector<std::vector<Hazard>> all;
    for (const Variant& variant : request_.project.variants)
        std::erase_if(all.emplace_back(hazardsOf(variant)), [](const Hazard& hazard) { return !hazard.serious; });
    return all;
}

void TrainingJob::announceStart(const RecordSink& sink) const {
    if (request_.takenUp) return retell(*request_.takenUp, sink);
    for (size_t variant = 0; variant < runs_.size(); ++variant) {
        for (const std::string& notice : data_.notices) sink({variant, EventRecord{0, "", "", notice}});
        for (const Hazard& hazard : hazardsOf(request_.project.variants[variant])) {
            if (hazard.id != "epsilon-underflow" || hazard.serious) continue;
            const bool ofLayer = !hazard.layers.empty();
            sink({variant, EventRecord{0, ofLayer ? hazard.layers.front() : "", ofLayer ? "forward" : "update",
                                       hazard.message, "", Finding{Trouble::Epsilon}}});
        }
    }
}

void TrainingJob::run(RunControl& control, const RecordSink& sink) {
    const RecordSink both = [&](const Record& record) {
        writer_->post(record);
        sink(record);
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
