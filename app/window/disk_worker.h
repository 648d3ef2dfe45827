#pragma once

#include <QThreadPool>
#include <functional>

#include "engine/io/disk.h"

namespace mantissa {

/// Reads and writes files away from the window's thread, one job at a time and in the order asked.
class DiskWorker : public QObject {
    Q_OBJECT

public:
    /// What to do on the window's thread once a job has succeeded.
    using Then = std::function<void()>;

    DiskWorker() { pool_.setMaxThreadCount(1); }
    /// Waits for its jobs, so that closing the window loses no save.
    ~DiskWorker() override { pool_.waitForDone(); }

    /// Anything that `job` throws becomes failed().
    void run(const std::function<Then()>& job);

Q_SIGNALS:
    void busyChanged(bool busy);
    void failed(const QString& message);

private:
    int pending_ = 0;
    QThreadPool pool_;
};

Path toPath(const QString& name);
QString toString(const Path& path);

}  // namespace mantissa
