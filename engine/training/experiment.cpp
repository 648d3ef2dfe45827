#include "engine/training/experiment.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/training/batch_prefetcher.h"
#include "engine/training/memory_check.h"
#include "engine/training/nudged_twin.h"
#include "engine/training/overflow_recovery.h"
#include "engine/training/validation.h"

namespace mantissa {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Returns why a run that has taken all its steps has failed even so, or nothing if it has not.
std::string failureAtEnd(const LiveRun& run) {
    if (const auto cause = findNonFiniteWeight(run.trainer->runner()))
        return fmt::format("At the end of the run, {}.", cause->message);
    if (run.trainer->iterations() == 0 && !run.nonFiniteLossCause.empty())
        return fmt::format("Every step was skipped, and the loss is not finite: {}.", run.nonFiniteLossCause);
    if (!run.validationIsNotFinite) return "";
    return "The last validation loss is not finite. Look for NaN in its data, or an overflow in inference.";
}

/// Broadcasts rank 0's values, so that all workers decide alike. Returns false if any was stopped while validating.
bool broadcastMetrics(std::vector<Metric>& metrics, ReplicaGroup& workers, bool hasValidationData) {
    if (workers.any(metrics.empty() && hasValidationData)) return false;
    std::vector<double> values(metrics.size());
    std::ranges::transform(metrics, values.begin(), &Metric::value);
    values = workers.gather(values);
    for (size_t i = 0; i < metrics.size(); ++i) metrics[i].value = values[i];
    return true;
}

}  // namespace

Experiment::Experiment(const Setup& setup, BatchSource& source, Backend& backend)
    : source_(source),
      workers_(setup.group == nullptr ? singleWorker_ : *setup.group),
      arena_(backend),
      totalSteps_(setup.training.totalSteps(source.stepsPerEpoch())),
      changes_(setup.changes),
      queue_(backend, setup.stepsPerExecution, !workers_.synchronizesOnHost()),
      prober_(group_),
      checkpointer_(setup.checkpoints, group_, prober_.schedule()),
      assessor_(group_, source, arena_, setup.weights, setup.training.tolerance, totalSteps_),
      waitsItsTurn_(setup.waitsItsTurn),
      probes_(setup.probes),
      keepsSnapshots_(setup.keepsSnapshots) {
    Task task = makeTask(setup.graph, setup.training);
    task.replicas *= static_cast<int64_t>(workers_.workerCount());
    if (task.strategy == Strategy::CentralStorage && workers_.workerCount() > 1)
        refuse("central storage is for one process. Under mpirun, use the multi-worker strategy.");
    const LearningRate rate(setup.training, source.stepsPerEpoch());
    std::optional<EarlyStopping> stopping;
    if (setup.training.earlyStopping) {
        stopping.emplace(*setup.training.earlyStopping, task.objectives);
        if (stopping->needsValidation() && source.validationBatches() == 0) throw InputError(kNoValidationDataMessage);
    }
    const std::vector<Variable> variables = lowerChecked(task.graph, {}).variables;
    const Batch first = source.training(1);
    TrainedCopies copies{{}, 0, static_cast<int64_t>(workers_.workerCount())};
    for (const Variant& variant : setup.variants) copies.variants.push_back(variant.policies);
    if (setup.twin) copies.twins = countNudgedSteps(setup.training, totalSteps_, variables) > 0 ? 2 : 1;
    requireRoomToTrain(task, copies, first, backend);
    const Weights start = initialWeights(variables, setup.weights, task.seed);
    for (const Variant& variant : setup.variants) {
        group_.runs.emplace_back(std::make_unique<Trainer>(task, variant, rate, start, arena_, &workers_), backend,
                                 stopping);
    }
    if (setup.twin) addTwins(setup, withoutDeclaredDtypes(task), rate, start);
    if (setup.optimizerState != nullptr) {
        for (Trainer* each : group_.trainers()) each->loadOptimizerState(*setup.optimizerState);
    }
    // Some mistakes show only in training mode, or only at the real batch size.
    for (Trainer* each : group_.trainers()) each->prepare(first);
    for (const auto& entry : changes_) {
        for (const auto& changed : entry.second.policies) checkStrategy(task, changed.second);
    }
    if (setup.probes) prober_.enable(totalSteps_, setup.training.probeEvery, first.rows, setup.timedProbes);
    assessor_.setFirstBatch(first);
}

void Experiment::addTwins(const Setup& setup, const Task& task, const LearningRate& rate, const Weights& start) {
    Variant twin{"twin"};
    if (!setup.variants.empty()) twin.policies.framework = setup.variants.front().policies.framework;
    group_.twin.trainer = std::make_unique<Trainer>(task, twin, rate, start, arena_, &workers_);
    group_.nudgedUntil = countNudgedSteps(setup.training, totalSteps_, group_.twin.trainer->runner().variables());
    if (group_.nudgedUntil == 0) return;
    const Weights nudged = nudgeWeights(start, group_.twin.trainer->runner().variables(), task.seed);
    group_.nudged.trainer = std::make_unique<Trainer>(task, twin, rate, nudged, arena_, &workers_);
    group_.drift.emplace(arena_.backend());
}

void Experiment::resumeFromOverflow(const OverflowSnapshot& snapshot, int64_t skips) {
    skipToFix_ = restoreOverflowSnapshot(group_, snapshot, skips, source_);
    resumedAt_ = snapshot.step;
}

void Experiment::resume(const std::vector<Checkpoint>& checkpoints) {
    resumedAt_ = checkpoints.front().step();
    if (resumedAt_ > totalSteps_) refuse("it is of step {}, but the run has only {}.", resumedAt_, totalSteps_);
    checkpointer_.restore(checkpoints, source_);
}

std::vector<NamedArray> Experiment::twinWeights() const {
    return group_.twin.exists() ? group_.twin.trainer->runner().weights() : std::vector<NamedArray>{};
}

void Experiment::run(RunControl& control, const RecordSink& output) {
    const RecordSink sink = [&](const Record& record) {
        EvidenceLog& evidence = group_.runs[record.variant].evidence;
        if (const auto* const step = std::get_if<StepRecord>(&record.body)) evidence.add(*step);
        if (const auto* const event = std::get_if<EventRecord>(&record.body)) evidence.add(*event);
        output(record);
    };
    std::unique_lock<std::timed_mutex> jobLock;
    if (waitsItsTurn_) jobLock = acquireJobLock([&] { return control.stopRequested(); });
    std::string failure;
    try {
        trainLoop(control, sink);
    } catch (const std::exception& error) {
        failure = describeFailure(error);
    }
    batches_.reset();
    for (const size_t variant : group_.activeVariants()) {
        if (failure.empty() && group_.runs[variant].lastValidatedStep == totalSteps_) complete(variant, sink);
    }
    end(group_.activeVariants(), failure.empty() ? RunStatus::Stopped : RunStatus::Failed, failure, sink,
        failure.empty());
    if (!failure.empty() && workers_.workerCount() > 1) throw std::runtime_error(failure);
}

void Experiment::trainLoop(RunControl& control, const RecordSink& sink) {
    const auto endEpochIfDue = [&](int64_t number) {
        if (number == 0 || number % source_.stepsPerEpoch() != 0 || number == totalSteps_) return;
        // Without validation or early stopping, the end of an epoch is no reason to wait for the queue.
        if (source_.validationBatches() == 0 && !group_.runs.front().stopping) return;
        drainAll(sink);
        endEpoch(number, control, sink);
    };
    checkpointer_.startTimer();
    if (skipToFix_) {
        const FixableSkip& skip = *skipToFix_;
        within("Widening does not help",
               [&] { sink({0, fixRun(group_.runs[0], skip, skip.step - 1, source_, arena_)}); });
        queue_.pushUnlaunched({skip.step, skip.batch});
        drainAll(sink);
    }
    endEpochIfDue(resumedAt_);
    // Without this checkpoint, a fixed run that was killed could not be brought back to this step.
    if (skipToFix_) checkpointer_.save(group_.activeVariants(), sink);

    BatchPrefetcher& batches = batches_.emplace(source_, resumedAt_ + 1);
    for (int64_t number = resumedAt_ + 1; number <= totalSteps_ && group_.isAnyActive(); ++number) {
        const auto applyNow = [&](const RunChange& change) { apply(change, number - 1, sink); };
        if (workers_.any(!control.awaitStep(number - 1, [&] { drainAll(sink); }, applyNow))) return drainAll(sink);
        if (changes_.contains(number - 1)) {
            drainAll(sink);
            applyNow(plannedChange(number - 1));
        }
        if (queue_.size() == 0) queue_.restartClock();
        takeStep(number, batches.next(number < totalSteps_), sink);
        if (number == group_.nudgedUntil && number < totalSteps_) {
            drainAll(sink);
            group_.nudged = {};
        }
        endEpochIfDue(number);
        if (number == totalSteps_ || !checkpointer_.isDue(number, workers_)) continue;
        drainAll(sink);
        checkpointer_.save(group_.activeVariants(), sink);
    }
    drainAll(sink);
    endEpoch(totalSteps_, control, sink);
}

void Experiment::takeStep(int64_t number, Batch batch, const RecordSink& sink) {
    if (prober_.needsLastResult()) drainAll(sink);
    const bool isProbed = prober_.isDue(number, batch, std::ssize(queue_));
    if (!isProbed && !(group_.twin.isTraining() && Assessor::comparesAnswersAfter(number))) {
        queue_.push(number, std::move(batch), group_);
        return drain(queue_.countDue(), sink);
    }
    drainAll(sink);
    const auto takeAlone = [&](PendingStep step) {
        queue_.pushUnlaunched(std::move(step));
        drainAll(sink);
    };
    if (isProbed) {
        prober_.probeStep({number, std::move(batch)}, takeAlone, sink);
    } else {
        takeAlone({number, std::move(batch)});
    }
    queue_.restartClock();
}

void Experiment::drain(size_t count, const RecordSink& sink) {
    queue_.pop(count, [&](const PendingStep& step, double startedAt) {
        if (group_.isAnyActive()) finishStep(step, startedAt, sink);
    });
}

void Experiment::finishStep(const PendingStep& step, double startedAt, const RecordSink& sink) {
    const auto twinLoss = group_.twin.exists() ? std::optional(finishTwinStep(step, sink)) : std::nullopt;
    const std::optional<double> drift = finishNudgedStep(group_, step);
    std::map<size_t, std::pair<StepRecord, StepResult>> results;
    for (const size_t variant : group_.activeVariants()) {
        LiveRun& run = group_.runs[variant];
        const double before = nowInMilliseconds();
        const StepResult result = step.finish(*run.trainer);
        if (!queue_.runsAhead() && !result.cause) run.milliseconds.add(nowInMilliseconds() - before);
        results.emplace(variant, std::pair(recordStep(variant, step, result), result));
    }
    const double milliseconds = nowInMilliseconds() - startedAt;
    bool isAnySkipped = false;
    for (auto& [variant, both] : results) {
        auto& [record, result] = both;
        if (group_.hasTwin(variant)) std::tie(record.twinLoss, record.drift) = std::pair(twinLoss, drift);
        if (group_.isTwinTraining(variant) && Assessor::comparesAnswersAfter(step.number))
            assessor_.compareAnswers(variant, record);
        record.milliseconds = milliseconds;
        isAnySkipped |= record.skipped;
        reportStep(variant, step, record, result, sink);
    }
    if (auto& schedule = prober_.schedule()) schedule->noteStep(milliseconds, isAnySkipped);
}

double Experiment::finishTwinStep(const PendingStep& step, const RecordSink& sink) {
    Twin& twin = group_.twin;
    if (twin.hasFailed) return kNan;
    if (const auto loss = std::exchange(twin.lossAhead, std::nullopt)) return *loss;
    const double before = nowInMilliseconds();
    const StepResult result = step.finish(*twin.trainer);
    if (!queue_.runsAhead()) twin.milliseconds.add(nowInMilliseconds() - before);
    if (!result.cause) return result.loss;
    twin.hasFailed = true;
    const EventRecord event =
        EventRecord::about(*result.cause, EventType::TwinFailure, step.number,
                           fmt::format("The float32 twin stopped at step {}, so precision is not the only fault: {}.",
                                       step.number, result.cause->message));
    for (const size_t variant : group_.activeVariants()) {
        if (group_.hasTwin(variant)) sink({variant, event});
    }
    return result.loss;
}

StepRecord Experiment::recordStep(size_t variant, const PendingStep& step, const StepResult& result) {
    LiveRun& run = group_.runs[variant];
    StepRecord record{step.number, result.loss, result.lossScale, result.learningRate, result.cause.has_value()};
    record.lostUpdates = result.lostUpdates();
    if (group_.isTwinTraining(variant)) {
        record.divergence = step.wasCommitted(*run.trainer)
                                ? step.divergences.at(variant)()
                                : run.divergence.measure(run.trainer->runner(), group_.twin.trainer->runner())();
    } else if (group_.hasTwin(variant)) {
        record.divergence = kNan;
    }
    if (run.stopping && !record.skipped) run.stopping->addLoss(result.loss, step.batch.rows);
    run.nonFiniteLossCause = result.cause && !std::isfinite(result.loss) ? result.cause->message : "";
    run.totals.steps = step.number;
    run.totals.skippedSteps += record.skipped ? 1 : 0;
    return record;
}

void Experiment::reportStep(size_t variant, const PendingStep& step, const StepRecord& record, const StepResult& result,
                            const RecordSink& sink) {
    LiveRun& run = group_.runs[variant];
    sink({variant, record});
    const std::vector<EventRecord> events = run.monitor.onStep(step.number, result, *run.trainer, source_);
    if (!result.cause) return;
    if (rememberSkip(run, step, result)) {
        prober_.probeSkip(variant, step, result.lossScale, sink);
        if (auto snapshot = keepsSnapshots_
                                ? snapshotAtSkip(group_, variant, result.cause->layer, record.twinLoss.value_or(0))
                                : nullptr)
            sink({variant, std::move(snapshot)});
    }
    for (const EventRecord& event : events) sink({variant, event});
    if (result.outcome != StepOutcome::Skipped) end({variant}, RunStatus::Failed, events.front().message, sink);
}

RunChange Experiment::plannedChange(int64_t stepsTaken) const {
    RunChange change = changes_.at(stepsTaken);
    for (auto& [variant, policies] : change.policies) {
        const LiveRun& run = group_.runs.at(variant);
        policies =
            applyPolicyDiff(run.trainer->runner().policies(),
                            policiesPlannedAfter(stepsTaken - 1, changes_, variant, run.startingPolicies), policies);
    }
    return change;
}

void Experiment::apply(const RunChange& change, int64_t stepsTaken, const RecordSink& sink) {
    if (change.learningRate) {
        group_.learningRate = change.learningRate;
        for (const Twin* twin : {&group_.twin, &group_.nudged}) {
            if (twin->exists()) twin->trainer->setLearningRate(LearningRate(*change.learningRate));
        }
    }
    const BackendInfo backend = arena_.backend().info();
    for (const size_t variant : group_.activeVariants()) {
        LiveRun& run = group_.runs[variant];
        try {
            run.noteArithmetic(backend);  // The formats that the change replaces stay in the list.
            const LayerPolicies before = run.trainer->runner().layerPolicies();
            const UpdateMode updateBefore = run.trainer->runner().policies().update;
            if (std::optional<EventRecord> event = applyChange(change, variant, *run.trainer, stepsTaken)) {
                event->arithmetic = run.noteArithmetic(backend);
                run.forgetChangedLayers(before, updateBefore);
                sink({variant, std::move(*event)});
            }
            if (!change.layersToFix.contains(variant)) continue;
            const std::string& layer = change.layersToFix.at(variant);
            if (!run.fixableSkips.contains(layer)) refuse("nothing has overflowed in {} since the last fix.", layer);
            sink({variant, fixRun(run, run.fixableSkips.at(layer), stepsTaken, source_, arena_)});
        } catch (const InputError& error) {
            sink({variant,
                  EventRecord::notice(stepsTaken, fmt::format("After step {}, the policy could not be changed: {}",
                                                              stepsTaken, error.what()))});
        }
    }
}

void Experiment::endEpoch(int64_t number, const RunControl& control, const RecordSink& sink) {
    const auto isDue = [number](const LiveRun& run) { return run.active() && run.lastValidatedStep != number; };
    if (std::ranges::none_of(group_.runs, isDue)) return;
    const Assessor::Validated twin = assessor_.validateTwin(control);
    for (size_t i = 0; i < group_.runs.size(); ++i) {
        LiveRun& run = group_.runs[i];
        if (!isDue(run)) continue;
        Assessor::Validated own;
        if (group_.hasTwin(i)) own.details.predictions.twin = twin.details.predictions.own;
        own.metrics = validate(*run.trainer, source_, control, &own.details);
        if (!broadcastMetrics(own.metrics, workers_, source_.validationBatches() > 0)) return;
        assessor_.addValidation(i, number, own, twin);
        ValidationRecord record{number, own.metrics};
        run.lastValidatedStep = number;
        run.predictions = std::move(own.details.predictions);
        for (size_t m = 0; m < twin.metrics.size() && group_.hasTwin(i); ++m)
            record.metrics[m].twin = twin.metrics[m].value;
        EarlyStopping::Decision decision;
        if (run.stopping && number > 0) {
            const int64_t epoch = (number - 1) / source_.stepsPerEpoch() + 1;
            decision = run.stopping->onEpochEnd(epoch, number == totalSteps_, *run.trainer, record.metrics);
        }
        run.hasRestoredBest = decision.restoredBest;
        run.validationIsNotFinite = !record.metrics.empty() && !std::isfinite(record.metrics.front().value);
        if (!record.metrics.empty()) sink({i, record});
        for (const EventRecord& event : run.monitor.onValidation(number, own.details.cause, source_)) sink({i, event});
        if (!decision.message.empty()) sink({i, EventRecord::notice(number, decision.message)});
        // As in Keras's fit(), the last validation sees the weights before their averages replace them.
        if ((decision.stops || number == totalSteps_) && !decision.restoredBest) run.trainer->adoptAverages();
        if (decision.stops) complete(i, sink);
    }
    if (number == totalSteps_ && group_.twin.isTraining()) group_.twin.trainer->adoptAverages();
}

void Experiment::complete(size_t variant, const RecordSink& sink) {
    if (const std::string failure = failureAtEnd(group_.runs[variant]); !failure.empty())
        return end({variant}, RunStatus::Failed, failure, sink);
    if (batches_) batches_->waitUntilIdle();
    std::vector<EventRecord> events;
    try {
        events = assessor_.assess(variant, probes_);
    } catch (const std::exception& error) {
        // It needs more memory than a step does, and is not worth losing the trained weights for.
        events = {EventRecord::notice(group_.runs[variant].totals.steps,
                                      "The last measurements for the verdict failed: " + describeFailure(error))};
    }
    for (const EventRecord& event : events) sink({variant, event});
    end({variant}, RunStatus::Finished, "", sink);
}

void Experiment::end(const std::vector<size_t>& variants, RunStatus status, const std::string& reason,
                     const RecordSink& sink, bool isBetweenSteps) {
    for (const size_t variant : variants) {
        LiveRun& run = group_.runs[variant];
        EndRecord& totals = run.totals;
        totals.status = status;
        totals.reason = reason;
        Evidence evidence = assessor_.evidenceOf(variant, status == RunStatus::Finished);
        if (isBetweenSteps) evidence.failure = reason;
        totals.evidence = std::make_shared<const Evidence>(std::move(evidence));
        if (!queue_.stepMilliseconds().empty()) totals.stepMilliseconds = queue_.stepMilliseconds().value();
        if (!run.milliseconds.empty()) totals.ownMilliseconds = run.milliseconds.value();
        if (queue_.runsAhead() && group_.trainers().size() == 1) totals.ownMilliseconds = totals.stepMilliseconds;
        if (!group_.twin.milliseconds.empty()) totals.twinMilliseconds = group_.twin.milliseconds.value();
        if (const auto& schedule = prober_.schedule()) totals.probeTimeFraction = schedule->timeFraction();
        if (!run.predictions.examples.empty()) sink({variant, std::move(run.predictions)});
    }
    // Freeing the activations makes room for the last checkpoint.
    if (isBetweenSteps && !group_.isAnyActive() && queue_.size() == 0) arena_.release();
    if (isBetweenSteps && checkpointer_.savesAtEnd(status)) checkpointer_.save(variants, sink);
    for (const size_t variant : variants) sink({variant, group_.runs[variant].totals});
}

}  // namespace mantissa
