#include "engine/training/experiment.h"

#include <algorithm>
#include <cmath>
#include <future>

#include "engine/training/changes.h"
#include "engine/training/validation.h"

namespace mantissa {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kUsualStepsPerExecution = 4;

/// Declared dtypes are about a variant's policies, which the twin ignores.
Task forTwin(Task task) {
    for (Layer& layer : task.graph.layers) layer.inputDtype.clear();
    return task;
}

/// Gathers each batch while the step before it runs, unless that is so quick that a thread would only be in the way.
class NextBatch {
public:
    NextBatch(BatchSource& source, int64_t number) : source_(source), number_(number) { prepare(); }

    Batch take(bool hasSuccessor) {
        Batch batch = coming_.get();
        ++number_;
        if (hasSuccessor) prepare();
        return batch;
    }

private:
    void prepare() {
        constexpr double kQuickMilliseconds = 0.5;
        coming_ = std::async(milliseconds_ < kQuickMilliseconds ? std::launch::deferred : std::launch::async, [this] {
            const double start = nowInMilliseconds();
            Batch batch = source_.training(number_);
            milliseconds_ = nowInMilliseconds() - start;
            return batch;
        });
    }

    BatchSource& source_;
    int64_t number_;
    double milliseconds_ = 0;
    std::future<Batch> coming_;
};

}  // namespace

Experiment::Experiment(const Setup& setup, BatchSource& source, Backend& backend)
    : source_(source),
      group_(setup.group == nullptr ? alone_ : *setup.group),
      arena_(backend),
      totalSteps_(setup.training.totalSteps(source.stepsPerEpoch())),
      changes_(setup.changes),
      checkpoints_(setup.checkpoints),
      stepsPerExecution_(std::max<int64_t>(setup.stepsPerExecution, 1)) {
    const bool asynchronous = backend.info().asynchronous;
    if (!group_.meetsOnHost()) {
        if (setup.stepsPerExecution == kTunedStepsPerExecution || (asynchronous && setup.stepsPerExecution == 0))
            tuner_.emplace(asynchronous ? kUsualStepsPerExecution : 1, kMaxStepsPerExecution);
        if (asynchronous || tuner_ || stepsPerExecution_ > 1) foundInf_ = backend.allocate(sizeof(double));
    }
    Task task = makeTask(setup.graph, setup.training);
    task.replicas *= static_cast<int64_t>(group_.workerCount());
    if (task.strategy == Strategy::CentralStorage && group_.workerCount() > 1)
        refuse("central storage is for one process. Under mpirun, use the multi-worker strategy.");
    const LearningRate rate(setup.training, source.stepsPerEpoch());
    std::optional<EarlyStopping> stopping;
    if (setup.training.earlyStopping) {
        stopping.emplace(*setup.training.earlyStopping, task.objectives);
        if (stopping->needsValidation() && source.validationBatches() == 0) throw InputError(kNothingToStopBy);
    }
    const Weights start = startingWeights(lowerSound(task.graph, {}).variables, setup.weights, task.seed);
    for (const Variant& variant : setup.variants)
        runs_.emplace_back(std::make_unique<Trainer>(task, variant, rate, start, arena_, &group_), backend, stopping);
    if (setup.twin) twin_ = std::make_unique<Trainer>(forTwin(task), Variant{"twin"}, rate, start, arena_, &group_);
    if (setup.optimizerState != nullptr) {
        for (const Run& run : runs_) run.trainer->loadOptimizerState(*setup.optimizerState);
        if (twin_) twin_->loadOptimizerState(*setup.optimizerState);
    }
    // Some mistakes show only in training, or only at the batch's size.
    const Batch first = source.training(1);
    for (const Run& run : runs_) run.trainer->prepare(first);
    if (twin_) twin_->prepare(first);
    for (const auto& entry : changes_) {
        for (const auto& changed : entry.second.policies) checkStrategy(task, changed.second);
    }
    batchRows_ = first.rows;
    if (setup.probes) schedule_.emplace(totalSteps_, setup.training.probeEvery);
}

std::string Experiment::Run::faultAtEnd() const {
    if (const auto fault = faultInWeights(trainer->runner()))
        return fmt::format("At the end of the run, {}.", fault->message);
    if (trainer->iterations() == 0 && !lossFault.empty())
        return fmt::format("Every step was skipped, and the loss is not finite: {}.", lossFault);
    return validationIsNan ? "The last validation loss is NaN. Look for NaN in its data, or an overflow in inference."
                           : "";
}

bool Experiment::anyActive() const {
    return std::ranges::any_of(runs_, &Run::active);
}

std::vector<size_t> Experiment::activeVariants() const {
    std::vector<size_t> variants;
    for (size_t i = 0; i < runs_.size(); ++i) {
        if (runs_[i].active()) variants.push_back(i);
    }
    return variants;
}

void Experiment::run(RunControl& control, const RecordSink& sink) {
    const auto turn = awaitTurn([&] { return control.stopRequested(); });
    std::string failure;
    try {
        takeSteps(control, sink);
    } catch (const std::exception& error) {
        failure = describeFailure(error);
    }
    for (const size_t variant : activeVariants()) {
        if (failure.empty() && runs_[variant].closedAt == totalSteps_) finish(variant, sink);
    }
    end(activeVariants(), failure.empty() ? RunStatus::Stopped : RunStatus::Failed, failure, sink, failure.empty());
    if (!failure.empty() && group_.workerCount() > 1) throw std::runtime_error(failure);
}

void Experiment::takeSteps(RunControl& control, const RecordSink& sink) {
    const auto settleAll = [&] { settle(pending_.size(), sink); };
    const auto closeStep = [&](int64_t number) {
        if (number == 0 || number % source_.stepsPerEpoch() != 0 || number == totalSteps_) return;
        // With nothing to validate or to review, an epoch's end is no reason to wait.
        if (source_.validationBatches() == 0 && !runs_.front().stopping) return;
        settleAll();
        endEpoch(number, control, sink);
    };
    const int64_t first = (takenUp_ ? takenUp_->step : resumedAt_) + 1;
    if (checkpoints_) checkpointDueAt_ = nowInMilliseconds() + checkpoints_->everyMilliseconds;
    if (takenUp_) retake(*takenUp_, sink);
    closeStep(first - 1);
    // Nothing else could bring a mended run back to this step.
    if (takenUp_) saveCheckpoints(activeVariants(), sink);
    NextBatch next(source_, first);
    for (int64_t number = first; number <= totalSteps_ && anyActive(); ++number) {
        const auto applyNow = [&](const RunChange& change) { apply(change, number - 1, sink); };
        if (group_.any(!control.awaitStep(number - 1, settleAll, applyNow))) return settleAll();
        if (changes_.contains(number - 1)) {
            settleAll();
            applyNow(plannedChange(number - 1));
        }
        if (pending_.empty()) untimedSince_ = nowInMilliseconds();
        Batch batch = next.take(number < totalSteps_);
        takeStep(number, std::move(batch), sink);
        closeStep(number);
        if (!isDueForCheckpoint(number)) continue;
        settleAll();
        saveCheckpoints(activeVariants(), sink);
    }
    settleAll();
    endEpoch(totalSteps_, control, sink);
}

void Experiment::takeStep(int64_t number, Batch batch, const RecordSink& sink) {
    if (isDueForProbe(number, batch, sink)) return takeProbedStep(number, std::move(batch), sink);
    enqueue(number, std::move(batch));
    if (!foundInf_) return settle(1, sink);
    // As many again stay queued, so that the device has work while the host reads.
    if (tuner_) stepsPerExecution_ = tuner_->value();
    if (pending_.size() >= 2 * stepsPerExecution_) settle(pending_.size() - stepsPerExecution_, sink);
}

bool Experiment::Pending::wasCommitted(const Trainer& trainer) const {
    return queued.contains(&trainer) && queued.at(&trainer).wasCommitted();
}

StepResult Experiment::Pending::resultOf(Trainer& trainer) const {
    return wasCommitted(trainer) ? trainer.accept(queued.at(&trainer)) : trainer.step(batch, number);
}

void Experiment::enqueue(int64_t number, Batch batch) {
    const int64_t ahead = std::ssize(pending_);
    Pending& step = pending_.emplace_back(Pending{number, std::move(batch)});
    if (!foundInf_) return;
    const auto queue = [&](Trainer& trainer) {
        step.queued.emplace(&trainer, trainer.enqueue(step.batch, number, ahead, *foundInf_));
    };
    const bool hasTwin = twin_ && !twinFailed_;
    if (hasTwin) queue(*twin_);
    for (size_t i = 0; i < runs_.size(); ++i) {
        if (!runs_[i].active()) continue;
        queue(*runs_[i].trainer);
        if (hasTwin) step.divergences[i] = runs_[i].divergence.measure(runs_[i].trainer->runner(), twin_->runner());
    }
}

void Experiment::settle(size_t count, const RecordSink& sink) {
    if (count == 0) return;
    // The latch stays set, so the last of them shows whether any was voided.
    const bool voided =
        !std::ranges::all_of(pending_[count - 1].queued, [](const auto& entry) { return entry.second.wasCommitted(); });
    if (voided) {
        count = pending_.size();
        foundInf_->write(0, std::array<std::byte, sizeof(double)>{});
    }
    const double shareOfWait = (nowInMilliseconds() - untimedSince_) / static_cast<double>(count);
    for (; count > 0; --count) {
        const double startedAt = nowInMilliseconds() - shareOfWait;
        if (anyActive()) record(pending_.front(), startedAt, sink);
        pending_.pop_front();
        const double milliseconds = nowInMilliseconds() - startedAt;
        stepMilliseconds_.add(milliseconds);
        if (tuner_) tuner_->noteStep(milliseconds);
    }
    untimedSince_ = nowInMilliseconds();
}

void Experiment::record(const Pending& step, double startedAt, const RecordSink& sink) {
    const int64_t number = step.number;
    const std::optional<double> twinLoss = twin_ ? std::optional(recordTwin(step, sink)) : std::nullopt;
    std::map<size_t, std::pair<StepRecord, StepResult>> results;
    for (size_t i = 0; i < runs_.size(); ++i) {
        Run& run = runs_[i];
        if (!run.active()) continue;
        const double before = nowInMilliseconds();
        const StepResult result = step.resultOf(*run.trainer);
        if (!foundInf_ && !result.cause) run.milliseconds.add(nowInMilliseconds() - before);
        StepRecord record{number,  result.loss, result.lossScale, result.learningRate, result.cause.has_value(),
                          twinLoss};
        if (result.tally && result.tally->attempted > 0)
            record.lostUpdates = result.tally->lost / result.tally->attempted;
        if (run.stopping && !record.skipped) run.stopping->addLoss(result.loss, step.batch.rows);
        if (twin_)
            record.divergence = twinFailed_ ? kNan
                                : step.wasCommitted(*run.trainer)
                                    ? step.divergences.at(i)()
                                    : run.divergence.measure(run.trainer->runner(), twin_->runner())();
        run.lossFault = result.cause && !std::isfinite(result.loss) ? result.cause->message : "";
        run.tally.steps = number;
        run.tally.skippedSteps += record.skipped ? 1 : 0;
        results.emplace(i, std::pair(record, result));
    }
    const double milliseconds = nowInMilliseconds() - startedAt;
    for (auto& [variant, both] : results) {
        auto& [record, result] = both;
        record.milliseconds = milliseconds;
        sink({variant, record});
        Run& run = runs_[variant];
        const std::vector<EventRecord> events = run.monitor.review(number, result, *run.trainer, source_);
        if (!result.cause) continue;
        noteFault(variant, step, result, twinLoss.value_or(0), sink);
        for (const EventRecord& event : events) sink({variant, event});
        if (result.outcome != StepOutcome::Skipped) end({variant}, RunStatus::Failed, events.front().message, sink);
    }
    if (schedule_)
        schedule_->noteStep(milliseconds,
                            std::ranges::any_of(results, [](const auto& entry) { return entry.second.first.skipped; }));
}

double Experiment::recordTwin(const Pending& step, const RecordSink& sink) {
    const int64_t number = step.number;
    if (twinFailed_) return kNan;
    if (const auto ahead = std::exchange(twinLossAhead_, std::nullopt)) return *ahead;
    const double before = nowInMilliseconds();
    const StepResult result = step.resultOf(*twin_);
    if (!foundInf_) twinMilliseconds_.add(nowInMilliseconds() - before);
    if (!result.cause) return result.loss;
    twinFailed_ = true;
    const EventRecord event{number,
                            result.cause->layer,
                            result.cause->pass,
                            fmt::format("The float32 twin stopped at step {}, so precision is not the only fault: {}.",
                                        number, result.cause->message),
                            "",
                            result.cause->finding};
    for (size_t i = 0; i < runs_.size(); ++i) {
        if (runs_[i].active()) sink({i, event});
    }
    return result.loss;
}

RunChange Experiment::plannedChange(int64_t stepsTaken) const {
    RunChange change = changes_.at(stepsTaken);
    for (auto& [variant, policies] : change.policies) {
        const Run& run = runs_.at(variant);
        policies = withEdit(run.trainer->runner().policies(),
                            plannedAfter(stepsTaken - 1, changes_, variant, run.startingPolicies), policies);
    }
    return change;
}

void Experiment::apply(const RunChange& change, int64_t stepsTaken, const RecordSink& sink) {
    if (change.learningRate) learningRate_ = change.learningRate;
    if (twin_ && change.learningRate) twin_->setLearningRate(LearningRate(*change.learningRate));
    for (size_t i = 0; i < runs_.size(); ++i) {
        Run& run = runs_[i];
        if (!run.active()) continue;
        const std::string after = fmt::format("After step {}, ", stepsTaken);
        try {
            noteArithmetic(run);
            const std::string done = applyChange(change, i, *run.trainer);
            EventRecord event{stepsTaken, "", EventRecord::kChange, after + done, noteArithmetic(run)};
            event.change = {run.trainer->runner().policies(), change.learningRate, change.lossScale};
            if (!done.empty()) sink({i, std::move(event)});
            if (!change.mends.contains(i)) continue;
            const auto fault = run.faults.find(change.mends.at(i));
            if (fault == run.faults.end())
                refuse("nothing has overflowed in {} since the last fix.", change.mends.at(i));
            mendRun(i, Fault(fault->second), stepsTaken, sink);
        } catch (const InputError& error) {
            sink({i, EventRecord{stepsTaken, "", "", after + "the policy could not be changed: " + error.what()}});
        }
    }
}

std::optional<std::vector<Metric>> Experiment::agreedOn(std::vector<Metric> metrics) const {
    if (group_.any(metrics.empty() && source_.validationBatches() > 0)) return std::nullopt;
    std::vector<double> values(metrics.size());
    std::ranges::transform(metrics, values.begin(), &Metric::value);
    values = group_.gather(values);
    for (size_t i = 0; i < metrics.size(); ++i) metrics[i].value = values[i];
    return metrics;
}

void Experiment::endEpoch(int64_t number, const RunControl& control, const RecordSink& sink) {
    const auto isOpen = [number](const Run& run) { return run.active() && run.closedAt != number; };
    if (std::ranges::none_of(runs_, isOpen)) return;
    Validated byTwin;
    const std::vector<Metric> ofTwin =
        twin_ && !twinFailed_ ? validate(*twin_, source_, control, &byTwin) : std::vector<Metric>{};
    for (size_t i = 0; i < runs_.size(); ++i) {
        Run& run = runs_[i];
        if (!isOpen(run)) continue;
        Validated details{{.twin = byTwin.answers.own}};
        const auto metrics = agreedOn(validate(*run.trainer, source_, control, &details));
        if (!metrics) return;
        ValidationRecord record{number, *metrics};
        run.closedAt = number;
        run.answers = std::move(details.answers);
        for (size_t m = 0; m < ofTwin.size(); ++m) record.metrics[m].twin = ofTwin[m].value;

        EarlyStopping::CheckFinite foundInfCopy;
        if (run.stopping && number > 0) {
            const int64_t epoch = (number - 1) / source_.stepsPerEpoch() + 1;
            foundInfCopy = run.stopping->review(epoch, number == totalSteps_, *run.trainer, record.metrics);
        }
        run.validationIsNan = !record.metrics.empty() && std::isnan(record.metrics.front().value);
        if (!record.metrics.empty()) sink({i, record});
        for (const EventRecord& event : run.monitor.reviewValidation(number, details.cause, source_)) sink({i, event});
        if (!foundInfCopy.message.empty()) sink({i, EventRecord{number, "", "", foundInfCopy.message}});
        if (foundInfCopy.stops) finish(i, sink);
    }
}

void Experiment::finish(size_t variant, const RecordSink& sink) {
    const std::string fault = runs_[variant].faultAtEnd();
    end({variant}, fault.empty() ? RunStatus::Finished : RunStatus::Failed, fault, sink);
}

void Experiment::end(const std::vector<size_t>& variants, RunStatus status, const std::string& reason,
                     const RecordSink& sink, bool isSound) {
    for (const size_t variant : variants) {
        Run& run = runs_[variant];
        EndRecord& tally = run.tally;
        tally.status = status;
        tally.reason = reason;
        if (!stepMilliseconds_.empty()) tally.stepMilliseconds = stepMilliseconds_.value();
        if (!run.milliseconds.empty()) tally.ownMilliseconds = run.milliseconds.value();
        if (foundInf_ && runs_.size() == 1 && !twin_) tally.ownMilliseconds = tally.stepMilliseconds;
        if (!twinMilliseconds_.empty()) tally.twinMilliseconds = twinMilliseconds_.value();
        if (schedule_) tally.probeShare = schedule_->shareSpent();
        if (!run.answers.examples.empty()) sink({variant, std::move(run.answers)});
    }
    if (isSound && !anyActive() && pending_.empty()) arena_.release();  // It makes room for the last backup.
    if (isSound && checkpoints_ && (status == RunStatus::Stopped || checkpoints_->whenEnded))
        saveCheckpoints(variants, sink);
    for (const size_t variant : variants) sink({variant, runs_[variant].tally});
}

}  // namespace mantissa
