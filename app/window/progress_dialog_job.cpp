#include "app/window/progress_dialog_job.h"

#include <utility>

#include "widgets/common/qt_strings.h"

namespace mantissa {

ProgressDialogJob::ProgressDialogJob(QWidget* window) : window_(window) {
    connect(&job_, &BackgroundJob::failed, this, [this](const std::string& error) {
        dialog_->reset();
        Q_EMIT failed(asSentence(error));
    });
}

void ProgressDialogJob::start(const QString& label, const Work& work) {
    constexpr int kMaxPercent = 100, kDelayMilliseconds = 500;
    dialog_ = std::make_unique<QProgressDialog>(label, tr("Cancel"), 0, kMaxPercent, window_);
    dialog_->setMinimumDuration(kDelayMilliseconds);
    dialog_->setValue(0);
    connect(dialog_.get(), &QProgressDialog::canceled, &job_, &BackgroundJob::cancel);
    job_.start([this, work](const Cancelled& cancelled) {
        int lastPercent = 0;
        const BackgroundJob::Callback onDone = work(cancelled, [&](double fraction) {
            const int percent = static_cast<int>(kMaxPercent * fraction);
            if (std::exchange(lastPercent, percent) != percent)
                job_.post(cancelled, [this, percent] { dialog_->setValue(percent); });
        });
        return [this, onDone] {
            dialog_->reset();
            onDone();
        };
    });
}

}  // namespace mantissa
