#pragma once

#include "app/window/run_session.h"
#include "widgets/train/train_page.h"

namespace mantissa {

/// The jobs that are training the Train page's runs: one experiment, and any fixes of its variants that failed. The
/// commands go to them all.
class LiveRuns : public QObject {
    Q_OBJECT

public:
    explicit LiveRuns(TrainPage& page) : page_(page) {}

    /// The state of the most active job.
    RunState state() const { return state_; }
    /// While idle, the job's runs replace the page's. Otherwise they join them.
    void start(TrainingRequest request, bool singleStep);
    void pause() { forEachSession(&RunSession::pause); }
    void resume() { forEachSession(&RunSession::resume); }
    void singleStep() { forEachSession(&RunSession::singleStep); }
    void stop() { forEachSession(&RunSession::stop); }
    /// See RunSession::setThrottled().
    void setThrottled(bool throttled);
    /// Changes the experiment, and none of the fixes.
    void change(const RunChange& change) { jobs_.front().session->change(change); }
    /// Widens a layer of the page's run with that index. Returns false if no job here is training that run.
    bool fixInPlace(size_t run, const std::string& layer);

Q_SIGNALS:
    void stateChanged(mantissa::RunState state);
    /// The runs are about to go to the page.
    void started(const std::vector<mantissa::RunLog>& runs);
    void advanced();
    void textModelTrained(const std::shared_ptr<const mantissa::TrainedText>& text);
    void failed(const QString& message);

private:
    struct Job {
        std::unique_ptr<RunSession> session;
        size_t firstRun = 0, runs = 0;  // Its runs on the page.
    };

    void addJob();
    void forEachSession(void (RunSession::*command)());
    void updateState();

    TrainPage& page_;
    std::vector<Job> jobs_;  // The first is the experiment. An idle one is used again.
    RunState state_ = RunState::Idle;
    bool isThrottled_ = false;
};

}  // namespace mantissa
