#pragma once

#include <QThreadPool>
#include <functional>

namespace mantissa {

/// Reads and writes files off the GUI thread, one job at a time and in the order submitted.
class DiskWorker : public QObject {
    Q_OBJECT

public:
    /// Called on the GUI thread once a job has succeeded.
    using Callback = std::function<void()>;

    DiskWorker() { pool_.setMaxThreadCount(1); }
    /// Waits for its jobs, so that closing the window loses no save.
    ~DiskWorker() override { pool_.waitForDone(); }

    /// If `job` throws, failed() is emitted.
    void run(const std::function<Callback()>& job);

Q_SIGNALS:
    void busyChanged(bool busy);
    void failed(const QString& message);

private:
    int pending_ = 0;
    QThreadPool pool_;
};

}  // namespace mantissa
