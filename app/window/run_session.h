#pragma once

#include <QTimer>
#include <thread>

#include "app/jobs/training_job.h"
#include "app/window/stored_runs.h"
#include "widgets/train/run_tool_bar.h"

namespace mantissa {

/// A training job on a thread of its own. What it reports reaches the window through a timer, however fast it steps.
class RunSession : public QObject {
    Q_OBJECT

public:
    RunSession();
    /// Stops the job, and waits until its runs are in the store.
    ~RunSession() override;

    RunState state() const { return state_; }

    /// Only while idle.
    void start(TrainingRequest request, bool singleStep);
    void pause();
    void resume();
    void singleStep();
    void stop();
    /// So that an audience can follow a run that would take a second.
    void setSlowed(bool slowed) { slowed_ = slowed; }
    void change(const RunChange& change) { control_->change(change); }

Q_SIGNALS:
    void stateChanged(mantissa::RunState state);
    /// With their history, if they go on from a backup.
    void began(const mantissa::LoadedRuns& runs);
    void recorded(const std::vector<mantissa::Record>& records);
    /// Of a text model, after each validation and at the end.
    void trained(const std::shared_ptr<const mantissa::TrainedText>& text);
    void failed(const QString& message);

private:
    struct Done {
        std::string failure;
    };
    struct Warning {
        std::string words;
    };
    using Message = std::variant<LoadedRuns, Warning, Record, std::shared_ptr<const TrainedText>, Done>;

    void work(TrainingRequest request);
    void deliver();
    void setState(RunState state);

    RunState state_ = RunState::Idle;
    std::atomic<bool> slowed_ = false;
    std::unique_ptr<RunControl> control_ = std::make_unique<RunControl>();
    Mailbox<Message> messages_;
    QTimer timer_;
    std::jthread worker_;  // Last, since it uses the others until it is joined.
};

}  // namespace mantissa
