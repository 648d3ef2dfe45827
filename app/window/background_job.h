#pragma once

#include <QThreadPool>
#include <atomic>

#include "engine/support/cancelled.h"

namespace mantissa {

class JobBar;

/// Runs slow work off the GUI thread. The latest request wins: starting a job cancels any earlier one, and drops its
/// result.
class BackgroundJob : public QObject {
    Q_OBJECT

public:
    /// The part of a job that runs on the GUI thread, once the work has succeeded.
    using Callback = std::function<void()>;

    BackgroundJob() { pool_.setMaxThreadCount(1); }
    ~BackgroundJob() override;

    bool isBusy() const { return busy_; }
    /// The callback that `work` returns is called on the GUI thread. If `work` throws, failed() is emitted.
    void start(const std::function<Callback(const Cancelled&)>& work);
    void cancel();
    /// Called from the worker: queues `callback` for the GUI thread, where it is dropped if the job has been cancelled.
    void post(const Cancelled& cancelled, const Callback& callback);
    /// Lets the bar's Cancel button cancel this job, and shows the job's errors in the bar.
    void connectTo(JobBar& bar, const QString& cancelledMessage);

Q_SIGNALS:
    void failed(const std::string& message);

private:
    std::atomic<int64_t> generation_ = 0;
    bool busy_ = false;
    QThreadPool pool_;
};

}  // namespace mantissa
