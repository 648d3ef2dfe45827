#include "app/jobs/run_registry.h"

#include <QString>
#include <QSysInfo>
#include <algorithm>

#include "app/jobs/run_fingerprint.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/io/json.h"
#include "engine/io/project/project_json.h"

namespace mantissa {
namespace {

/// Describes each difference between two machines, given as JSON, that may change the bits of a result.
std::vector<std::string> machineDifferences(const std::string& machineBefore, const std::string& machineNow) {
    const Value before = parseJson(machineBefore), now = parseJson(machineNow);
    const auto describe = [](const JsonCursor& cursor) {
        return !cursor ? "none" : cursor.value().is<std::string>() ? cursor.string() : cursor.value().describe();
    };
    Config keys = JsonCursor(before).config();
    keys.merge(JsonCursor(now).config());
    std::vector<std::string> parts;
    for (const auto& entry : keys) {
        const JsonCursor was = JsonCursor(before)[entry.first], is = JsonCursor(now)[entry.first];
        if (entry.first != "system" && was.value() != is.value())
            parts.push_back(fmt::format("{}: {} for {}", entry.first, describe(is), describe(was)));
    }
    return parts;
}

/// Returns the bytes that training on batches of this size needs under `policies`.
double estimateTrainingMemory(const Project& project, const Batch& batch, const Policies& policies) {
    InputShapes sizes = lower(project.graph, {}).dynamicInputs;
    for (auto& [input, size] : sizes) size = withoutBatch(batch.inputs.at(input).shape);
    const LoweredModel model = lowerChecked(project.graph, sizes, policies, {.training = true});
    return memoryUse(model, optimizerRule(project.training.optimizer), policies.update, batch.rows).total();
}

}  // namespace

std::string RunRegistry::machineJson() const {
    const BackendInfo backend = devices_.first->info();
    JsonFields fields{{"mantissa", MANTISSA_VERSION},
                      {"system", QSysInfo::prettyProductName().toStdString()},
                      {"compiler", __VERSION__},
                      {"device", backend.device}};
    fields.insert(fields.end(), backend.details.begin(), backend.details.end());
    if (request_.mpi != nullptr) fields.emplace_back("workers", std::to_string(devices_.group->workerCount()));
    return jsonLine(fields);
}

LaunchSettings RunRegistry::makeLaunch(const NewRuns& runs, size_t variant) const {
    std::error_code ignored;
    LaunchSettings launch{.twin = runs.experiment.hasTwin(variant),
                          .probes = request_.probes,
                          .backend = devices_.first->info().name,
                          .threads = devices_.threads,
                          .threadsWereChosen = request_.backend.threads > 0,
                          .workers = static_cast<int64_t>(devices_.group->workerCount()),
                          .stepsPerExecution = request_.stepsPerExecution,
                          .checkpointEvery = request_.checkpoints.everySteps,
                          .dataDigest = runs.dataDigest,
                          .firstBatchDigest = runs.firstBatchDigest,
                          .weightsDigest = request_.originalLaunch ? request_.originalLaunch->weightsDigest
                                                                   : digestOfArrays(*request_.project.weights),
                          .command = request_.command,
                          .folder = request_.command.empty() ? "" : std::filesystem::current_path(ignored).string(),
                          .caveats = runs.caveats};
    for (const Path& input : request_.project.inputFiles()) launch.inputs.push_back(input.string());
    for (const auto& [step, change] : request_.changes) {
        if (change.policies.contains(variant)) launch.changes[step].policies = change.policies.at(variant);
        if (change.learningRate) launch.changes[step].learningRate = change.learningRate;
        if (change.lossScale) launch.changes[step].lossScale = change.lossScale;
    }
    return launch;
}

RunInfo RunRegistry::makeRunInfo(const NewRuns& runs, size_t variant, const LaunchSettings& launch) const {
    const Project& project = runs.projectAsRun;
    const BackendInfo backend = devices_.first->info();
    const ResumeSource* const fork = request_.resumeFrom.get();
    const Trainer& trainer = runs.experiment.trainer(variant);
    Policies policies = trainer.runner().policies();
    if (fork != nullptr && launch.changes.contains(fork->step()))
        policies = launch.changes.at(fork->step()).policies.value_or(policies);
    return {.experiment = runs_.empty() ? 0 : runs_.front().info.id,
            .title = project.title,
            .variant = project.variants[variant].name,
            .policy = policies.summary(),
            .backend = backend.name,
            .arithmetic = backend.arithmetic(trainer.runner().layerPolicies()),
            .scaling = trainer.scaler().mode(),
            .hasTwin = launch.twin,
            .plannedSteps = runs.experiment.totalSteps(),
            .stepsPerEpoch = runs.stepsPerEpoch,
            .batchSize = runs.firstBatch.rows,
            .memory = estimateTrainingMemory(project, runs.firstBatch, policies),
            .twinMemory = estimateTrainingMemory(project, runs.firstBatch, {}),
            .fingerprint = request_.originalLaunch || request_.fixFrom
                               ? ""
                               : runFingerprint(runs.requestedProject, project.variants[variant], runs.dataDigest),
            .parent = request_.fixFrom  ? request_.fixFrom->parent.info.id
                      : fork != nullptr ? fork->runs.front().info.id
                                        : 0};
}

void RunRegistry::registerRuns(const NewRuns& runs) {
    const ResumeSource* const fork = request_.resumeFrom.get();
    Store store(request_.store, Store::Access::CreateIfMissing);
    runLock_ = std::make_shared<RunLock>(request_.store);
    for (size_t variant = 0; variant < runs.projectAsRun.variants.size(); ++variant) {
        const LaunchSettings launch = makeLaunch(runs, variant);
        RunInfo info = makeRunInfo(runs, variant, launch);
        Project singleVariant = runs.projectAsRun;
        singleVariant.variants = {runs.projectAsRun.variants[variant]};
        store.begin(info, projectJson(singleVariant, {}), machineJson(),
                    Store::Resumable{launch, *runLock_, fork == nullptr ? std::nullopt : std::optional(fork->step())});
        runs_.push_back(store.summary(info.id));
    }
}

std::vector<Record> RunRegistry::reopenRuns() {
    ResumeSource& source = *request_.resumeFrom;
    runLock_ = std::move(source.runLock);
    const std::vector<std::string> changed =
        within("the machine that the run began on", [&] { return machineDifferences(source.machine, machineJson()); });
    std::vector<Record> notices;
    std::vector<int64_t> runIds;
    for (const RunLog& run : source.runs) {
        if (!changed.empty()) {
            const std::string message = fmt::format(
                "Resumed with {}. The last bits may differ from those of an unbroken run.", joined(changed, "; "));
            Record& notice = notices.emplace_back();
            notice.variant = runIds.size();
            notice.body = EventRecord::notice(source.step(), message);
        }
        runIds.push_back(run.info.id);
    }
    Store store(request_.store, Store::Access::CreateIfMissing);
    store.checkpoints().rewind(runIds);
    for (const int64_t id : runIds) runs_.push_back(store.summary(id));
    return notices;
}

std::vector<int64_t> RunRegistry::ids() const {
    std::vector<int64_t> runIds(runs_.size());
    std::ranges::transform(runs_, runIds.begin(), [](const RunLog& run) { return run.info.id; });
    return runIds;
}

}  // namespace mantissa
