#include "app/window/run_session.h"

#include <unistd.h>

#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// Sleeps so that the whole run lasts about kRunDuration, but without stretching any step beyond kMaxStepDuration. A
/// skipped step takes that long, since it is what a class is watching for, and the run may soon fail.
void throttle(std::chrono::steady_clock::time_point& lastStep, int64_t plannedSteps, bool isSkipped) {
    constexpr std::chrono::microseconds kRunDuration = std::chrono::seconds(20),
                                        kMaxStepDuration = std::chrono::milliseconds(250);
    const std::chrono::microseconds share = kRunDuration / std::max<int64_t>(plannedSteps, 1);
    std::this_thread::sleep_until(lastStep + (isSkipped ? kMaxStepDuration : std::min(kMaxStepDuration, share)));
    lastStep = std::chrono::steady_clock::now();
}

}  // namespace

RunSession::RunSession() {
    timer_.setInterval(100);
    connect(&timer_, &QTimer::timeout, this, &RunSession::drainMessages);
}

RunSession::~RunSession() {
    control_->stop();
}

void RunSession::start(TrainingRequest request, bool singleStep) {
    control_ = std::make_unique<RunControl>();
    if (singleStep) control_->singleStep();
    request.cancelled = [control = control_.get()] { return control->stopRequested(); };
    worker_ = std::jthread([this, request = std::move(request)]() mutable { runJob(std::move(request)); });
    timer_.start();
    setState(singleStep ? RunState::Paused : RunState::Running);
}

void RunSession::runJob(TrainingRequest request) {
    // On Linux, nice() lowers the priority of only this thread and those it starts, so the GUI thread is never starved.
    constexpr int kNiceness = 5;
    std::ignore = nice(kNiceness);
    Done done;
    bool hasStarted = false;
    try {
        const Path store = request.store;
        TrainingJob job(std::move(request));
        hasStarted = true;
        const auto runs = std::make_shared<std::vector<RunLog>>(job.runs());
        for (RunLog& run : *runs) {
            if (run.checkpointStep) run = Store(store, Store::Access::Existing).load(run.info.id);
        }
        messages_.post(runs);
        const auto postWarnings = [&] {
            for (std::string& message : job.takeWarnings()) messages_.post(Warning{std::move(message)});
        };
        const auto postTextModel = [&] {
            if (auto text = job.trainedText()) messages_.post(std::move(text));
        };
        std::chrono::steady_clock::time_point lastStep;
        job.run(*control_, [&](const Record& record) {
            messages_.post(record);
            if (const auto* const step = std::get_if<StepRecord>(&record.body); throttled_ && step != nullptr)
                throttle(lastStep, job.runs().front().info.plannedSteps * std::ssize(job.runs()), step->skipped);
            postWarnings();
            if (record.variant == 0 && std::holds_alternative<ValidationRecord>(record.body)) postTextModel();
            const auto* const end = std::get_if<EndRecord>(&record.body);
            // A failure of the run's own numbers is its verdict, and no error.
            if (end == nullptr || end->reason.empty() || (end->evidence && !end->evidence->failure.empty())) return;
            const std::string& variant = job.runs().at(record.variant).info.variant;
            done.error = job.runs().size() > 1 ? fmt::format("“{}” failed. {}", variant, end->reason) : end->reason;
        });
        postTextModel();
        job.finish();
        postWarnings();
    } catch (const std::exception& error) {
        if (!control_->stopRequested() || hasStarted) done.error = describeFailure(error);
    }
    messages_.post(done);
}

void RunSession::drainMessages() {
    std::vector<Record> records;
    std::optional<Done> done;
    for (Message& message : messages_.drain()) {
        if (auto* record = std::get_if<Record>(&message)) {
            records.push_back(std::move(*record));
        } else if (const auto* runs = std::get_if<LoadedRuns>(&message)) {
            Q_EMIT started(*runs);
        } else if (const auto* warning = std::get_if<Warning>(&message)) {
            Q_EMIT failed(asSentence(warning->message));
        } else if (const auto* text = std::get_if<std::shared_ptr<const TrainedText>>(&message)) {
            Q_EMIT textModelTrained(*text);
        } else {
            done = std::get<Done>(message);
        }
    }
    if (!records.empty()) Q_EMIT recorded(records);
    if (!done) return;
    timer_.stop();
    setState(RunState::Idle);
    if (!done->error.empty()) Q_EMIT failed(asSentence(done->error));
}

void RunSession::pause() {
    control_->pause();
    setState(RunState::Paused);
}

void RunSession::resume() {
    control_->resume();
    setState(RunState::Running);
}

void RunSession::singleStep() {
    control_->singleStep();
    setState(RunState::Paused);
}

void RunSession::stop() {
    control_->stop();
    setState(RunState::Stopping);
}

void RunSession::setState(RunState state) {
    if (std::exchange(state_, state) != state) Q_EMIT stateChanged(state);
}

}  // namespace mantissa
