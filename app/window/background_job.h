#pragma once

#include <QThreadPool>
#include <atomic>

#include "engine/support/cancelled.h"

namespace mantissa {

class JobBar;

/// Slow work, away from the window's thread, of which only the latest matters.
class BackgroundJob : public QObject {
    Q_OBJECT

public:
    using Then = std::function<void()>;

    BackgroundJob() { pool_.setMaxThreadCount(1); }
    ~BackgroundJob() override;

    bool isBusy() const { return busy_; }
    /// Gives up any earlier work. What `work` returns is run on the window's thread, and what it throws is failed().
    void start(const std::function<Then(const Cancelled&)>& work);
    void cancel();
    /// From the work: runs `then` on the window's thread, unless the work has been given up by that time.
    void post(const Cancelled& cancelled, const Then& then);
    /// The bar then cancels it, and shows its failures.
    void reportTo(JobBar& bar, const QString& whenCancelled);

Q_SIGNALS:
    void failed(const std::string& message);

private:
    std::atomic<int64_t> latest_ = 0;
    bool busy_ = false;
    QThreadPool pool_;
};

}  // namespace mantissa
