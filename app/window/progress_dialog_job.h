#pragma once

#include <QProgressDialog>
#include <memory>

#include "app/window/background_job.h"

namespace mantissa {

/// A BackgroundJob with a progress dialog, which appears only if the job is slow. Its Cancel button cancels the job.
class ProgressDialogJob : public QObject {
    Q_OBJECT

public:
    /// The worker calls this with the fraction of the job that is done, from 0 to 1.
    using ReportProgress = std::function<void(double)>;
    using Work = std::function<BackgroundJob::Callback(const Cancelled&, const ReportProgress&)>;

    /// `window` is the parent of the dialog.
    explicit ProgressDialogJob(QWidget* window);

    bool isBusy() const { return job_.isBusy(); }
    /// Runs `work` off the GUI thread. The callback that it returns is called on the GUI thread, once the dialog has
    /// closed. If `work` throws, failed() is emitted.
    void start(const QString& label, const Work& work);

Q_SIGNALS:
    void failed(const QString& message);

private:
    QWidget* window_;
    std::unique_ptr<QProgressDialog> dialog_;
    BackgroundJob job_;
};

}  // namespace mantissa
