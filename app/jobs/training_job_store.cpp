// How a training job's runs get into the store, or are opened again there.

#include <QString>
#include <QSysInfo>

#include "app/jobs/fingerprints.h"
#include "app/jobs/training_job.h"
#include "engine/diagnostics/memory_use.h"
#include "engine/io/json.h"
#include "engine/io/project/project_json.h"

namespace mantissa {
namespace {

/// Those that may change the bits of a result.
std::vector<std::string> differences(const std::string& machineBefore, const std::string& machineNow) {
    const Value before = parseJson(machineBefore), now = parseJson(machineNow);
    const auto describe = [](const JsonCursor& place) {
        return !place ? "none" : place.value().is<std::string>() ? place.string() : place.value().describe();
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

}  // namespace

std::string TrainingJob::machineJson() const {
    const BackendInfo backend = devices_.first->info();
    JsonFields fields{{"mantissa", MANTISSA_VERSION},
                      {"system", QSysInfo::prettyProductName().toStdString()},
                      {"compiler", __VERSION__},
                      {"device", backend.device}};
    fields.insert(fields.end(), backend.details.begin(), backend.details.end());
    if (request_.mpi != nullptr) fields.emplace_back("workers", std::to_string(devices_.group->workerCount()));
    return jsonLine(fields);
}

Launch TrainingJob::launchOf(size_t variant) const {
    std::error_code ignored;
    Launch launch{
        .twin = request_.twin,
        .probes = request_.probes,
        .backend = devices_.first->info().name,
        .threads = devices_.threads,
        .threadsWereChosen = request_.backend.threads > 0,
        .workers = static_cast<int64_t>(devices_.group->workerCount()),
        .stepsPerExecution = request_.stepsPerExecution,
        .checkpointEvery = request_.checkpoints.everySteps,
        .dataDigest = dataDigest_,
        .firstBatchDigest = firstBatchDigest_,
        .weightsDigest = request_.earlier ? request_.earlier->weightsDigest : digestOfArrays(*request_.project.weights),
        .command = request_.command,
        .folder = request_.command.empty() ? "" : std::filesystem::current_path(ignored).string(),
        .caveats = caveats_};
    for (const Path& input : request_.project.inputFiles()) launch.inputs.push_back(input.string());
    for (const auto& [step, change] : request_.changes) {
        if (change.policies.contains(variant)) launch.changes[step].policies = change.policies.at(variant);
        if (change.learningRate) launch.changes[step].learningRate = change.learningRate;
        if (change.lossScale) launch.changes[step].lossScale = change.lossScale;
    }
    return launch;
}

void TrainingJob::registerRuns(const Batch& first) {
    const Project project = projectAsRun();
    const BackendInfo backend = devices_.first->info();
    const auto memoryUnder = [&](const Policies& policies) {
        InputShapes sizes = lower(project.graph, {}).dynamicInputs;
        for (auto& [input, size] : sizes) size = withoutBatch(first.inputs.at(input).shape);
        const LoweredModel model = lowerChecked(project.graph, sizes, policies, {.training = true});
        return memoryUse(model, optimizerRule(project.training.optimizer), policies.update, first.rows).total();
    };
    const Resumed* const fork = request_.resumed.get();
    Store store(request_.store, Store::Access::CreateIfMissing);
    claim_ = std::make_shared<RunClaim>(request_.store);
    for (const Variant& variant : project.variants) {
        const size_t index = runs_.size();
        const Trainer& trainer = experiment_.trainer(index);
        const Launch launch = launchOf(index);
        Policies policies = trainer.runner().policies();
        if (fork != nullptr && launch.changes.contains(latestStep_))
            policies = launch.changes.at(latestStep_).policies.value_or(policies);
        RunInfo info{
            .experiment = runs_.empty() ? 0 : runs_.front().info.id,
            .title = project.title,
            .variant = variant.name,
            .policy = policies.summary(),
            .backend = backend.name,
            .arithmetic = backend.arithmetic(trainer.runner().layerPolicies()),
            .scaling = trainer.scaler().mode(),
            .hasTwin = request_.twin,
            .plannedSteps = experiment_.totalSteps(),
            .stepsPerEpoch = data_.source->stepsPerEpoch(),
            .batchSize = first.rows,
            .memory = memoryUnder(policies),
            .twinMemory = memoryUnder({}),
            .fingerprint = request_.earlier || request_.takenUp ? "" : fingerprintOf(asked_, variant, dataDigest_),
            .parent = request_.takenUp  ? request_.takenUp->parent.info.id
                      : fork != nullptr ? fork->runs.front().info.id
                                        : 0};
        Project alone = project;
        alone.variants = {variant};
        store.begin(info, projectJson(alone, {}), machineJson(),
                    Store::Resumable{launch, *claim_, fork == nullptr ? std::nullopt : std::optional(latestStep_)});
        runs_.push_back(store.summary(info.id));
    }
}

void TrainingJob::reopenRuns() {
    Resumed& resumed = *request_.resumed;
    claim_ = std::move(resumed.claim);
    const std::vector<std::string> changed =
        within("the machine that the run began on", [&] { return differences(resumed.machine, machineJson()); });
    std::vector<int64_t> ids;
    for (const RunLog& run : resumed.runs) {
        if (!changed.empty()) {
            announcements_.push_back(
                {ids.size(), EventRecord::notice(
                                 latestStep_,
                                 fmt::format("Resumed with {}. The last bits may differ from those of an unbroken run.",
                                             joined(changed, "; ")))});
        }
        ids.push_back(run.info.id);
    }
    Store store(request_.store, Store::Access::CreateIfMissing);
    store.checkpoints().rewind(ids);
    for (const int64_t id : ids) runs_.push_back(store.summary(id));
}

}  // namespace mantissa
