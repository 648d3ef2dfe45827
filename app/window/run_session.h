#pragma once

#include <QTimer>
#include <thread>

#include "app/jobs/training_job.h"
#include "app/window/stored_runs.h"
#include "widgets/train/run_tool_bar.h"

namespace mantissa {

/// Runs a TrainingJob on a worker thread. The job's records are queued, and a timer emits them on the GUI thread in
/// batches, so the rate of redrawing does not depend on the rate of steps.
class RunSession : public QObject {
    Q_OBJECT

public:
    RunSession();
    /// Stops the job, and waits until its runs are in the store.
    ~RunSession() override;

    RunState state() const { return state_; }

    /// Call only while idle.
    void start(TrainingRequest request, bool singleStep);
    void pause();
    void resume();
    void singleStep();
    void stop();
    /// Throttles training for presentation mode, so that an audience can follow a run that would take a second.
    void setThrottled(bool throttled) { throttled_ = throttled; }
    void change(const RunChange& change) { control_->change(change); }

Q_SIGNALS:
    void stateChanged(mantissa::RunState state);
    /// The runs include their earlier records if they continue from a checkpoint.
    void started(const mantissa::LoadedRuns& runs);
    void recorded(const std::vector<mantissa::Record>& records);
    /// Emitted only for a text model, after each validation and at the end.
    void textModelTrained(const std::shared_ptr<const mantissa::TrainedText>& text);
    void failed(const QString& message);

private:
    struct Done {
        std::string error;
    };
    struct Warning {
        std::string message;
    };
    using Message = std::variant<LoadedRuns, Warning, Record, std::shared_ptr<const TrainedText>, Done>;

    void runJob(TrainingRequest request);
    void drainMessages();
    void setState(RunState state);

    RunState state_ = RunState::Idle;
    std::atomic<bool> throttled_ = false;
    std::unique_ptr<RunControl> control_ = std::make_unique<RunControl>();
    Mailbox<Message> messages_;
    QTimer timer_;
    std::jthread worker_;  // Declared last, since it uses the other members until it is joined.
};

}  // namespace mantissa
