#pragma once

#include <QTimer>

#include "app/window/background_job.h"
#include "engine/io/disk.h"
#include "widgets/train/train_page.h"

namespace mantissa {

/// Polls the store to update the Train page with runs that another process is training, or may yet resume.
class RunFollower : public QObject {
    Q_OBJECT

public:
    explicit RunFollower(TrainPage& page);

    /// Starts following the runs that the page shows now.
    void follow(const Path& store);
    void stop();

Q_SIGNALS:
    void advanced();

private:
    void poll();

    TrainPage& page_;
    Path store_;
    QTimer timer_;
    BackgroundJob readJob_;
};

}  // namespace mantissa
