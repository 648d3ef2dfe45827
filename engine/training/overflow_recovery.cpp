#include "engine/training/overflow_recovery.h"

namespace mantissa {
namespace {

/// Each remembered skip holds a batch in memory, and each snapshot is written to the store with all its weights.
constexpr size_t kMaxRememberedSkips = 16, kMaxOverflowSnapshots = 3;
/// Only the first skip of a larger model gets a snapshot.
constexpr int64_t kMaxParametersForSeveralSnapshots = int64_t{1} << 26;
/// SQLite holds no value of over a billion bytes.
constexpr size_t kMaxSnapshotTensorBytes = 999'000'000;

bool isWorthASnapshot(const LiveRun& run) {
    int64_t parameters = 0;
    for (const Variable& variable : run.trainer->runner().variables()) {
        if (variable.type.size() * bytesPerElement(emulatedStorage(variable.type.format)) > kMaxSnapshotTensorBytes)
            return false;
        parameters += variable.type.size();
    }
    return parameters <= kMaxParametersForSeveralSnapshots || run.fixableSkips.size() == 1;
}

}  // namespace

bool rememberSkip(LiveRun& run, const PendingStep& step, const StepResult& result) {
    if (!result.cause || result.cause->finding.kind == FindingKind::ScaleProbing) return false;
    const double healthyScale = run.healthyScale.emplace(std::max(run.healthyScale.value_or(0), result.lossScale));
    const std::string& layer = result.cause->layer;
    const bool isNew = !run.fixableSkips.contains(layer);
    if (!result.cause->finding.wideningMayCure() || (isNew && run.fixableSkips.size() == kMaxRememberedSkips))
        return false;
    run.fixableSkips.insert_or_assign(layer, FixableSkip{step.number, layer, step.batch, healthyScale});
    return isNew && run.fixableSkips.size() <= kMaxOverflowSnapshots;
}

std::shared_ptr<const OverflowSnapshot> snapshotAtSkip(const RunGroup& group, size_t variant, const std::string& layer,
                                                       double twinLoss) {
    const LiveRun& run = group.runs[variant];
    if (!isWorthASnapshot(run)) return nullptr;
    const FixableSkip& skip = run.fixableSkips.at(layer);
    OverflowSnapshot snapshot{skip.step, layer, run.trainer->runner().policies(), group.learningRate,
                              run.trainer->snapshotBeforeSkip()};
    if (run.trainer->scaler().mode() != LossScaleMode::Off) snapshot.trainer.scaler = {skip.healthyScale};
    if (group.isTwinTraining(variant)) {
        snapshot.twin = group.twin.trainer->snapshot();
        snapshot.twinLoss = twinLoss;
    }
    return std::make_shared<const OverflowSnapshot>(std::move(snapshot));
}

FixableSkip restoreOverflowSnapshot(RunGroup& group, const OverflowSnapshot& snapshot, int64_t skips,
                                    BatchSource& source) {
    LiveRun& run = group.runs.at(0);
    run.trainer->setPolicies(snapshot.policies);
    run.trainer->restore(snapshot.trainer);
    run.totals = {.steps = snapshot.step - 1, .skippedSteps = skips};
    if (group.twin.exists() && snapshot.twin) {
        group.twin.trainer->restore(*snapshot.twin);
        group.twin.lossAhead = snapshot.twinLoss;
    } else {
        group.twin.trainer.reset();
    }
    group.nudged = {};
    group.restoreLearningRate(snapshot.learningRate);
    return {snapshot.step, snapshot.layer, source.training(snapshot.step), snapshot.trainer.scaler.scale};
}

EventRecord fixRun(LiveRun& run, const FixableSkip& skip, int64_t stepsTaken, const BatchSource& source, Arena& arena) {
    const BackendInfo backend = arena.backend().info();
    run.noteArithmetic(backend);  // The formats that the fix replaces stay in the list.
    const std::string done = promoteToFloat32(*run.trainer, skip, arena, &source);
    Change change{.policies = run.trainer->runner().policies()};
    if (run.trainer->scaler().mode() != LossScaleMode::Off) change.lossScale = run.trainer->scaler().scale();
    EventRecord event{.type = EventType::Fix,
                      .step = stepsTaken,
                      .message = fmt::format("Fixed for step {}: {}", stepsTaken + 1, done),
                      .layer = skip.layer,
                      .change = change,
                      .arithmetic = run.noteArithmetic(backend)};
    run.fixableSkips.clear();  // Last, as `skip` may be one of them.
    run.healthyScale.reset();
    run.monitor = {};
    return event;
}

}  // namespace mantissa
