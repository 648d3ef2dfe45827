#include "app/window/background_job.h"

#include "engine/support/error.h"
#include "widgets/common/qt_strings.h"
#include "widgets/compare/job_bar.h"

namespace mantissa {

BackgroundJob::~BackgroundJob() {
    cancel();
    pool_.waitForDone();
}

void BackgroundJob::start(const std::function<Callback(const Cancelled&)>& work) {
    cancel();
    busy_ = true;
    const Cancelled cancelled = [this, generation = generation_.load()] { return generation_ != generation; };
    pool_.start([this, work, cancelled] {
        Callback callback;
        try {
            callback = work(cancelled);
        } catch (const std::exception& error) {
            callback = [this, message = describeFailure(error)] { Q_EMIT failed(message); };
        }
        post(cancelled, [this, callback] {
            busy_ = false;
            callback();
        });
    });
}

void BackgroundJob::post(const Cancelled& cancelled, const Callback& callback) {
    QMetaObject::invokeMethod(this, [cancelled, callback] {
        if (!cancelled()) callback();
    });
}

void BackgroundJob::connectTo(JobBar& bar, const QString& cancelledMessage) {
    connect(&bar, &JobBar::cancelRequested, this, [this, &bar, cancelledMessage] {
        cancel();
        bar.showIdle(cancelledMessage);
    });
    connect(this, &BackgroundJob::failed, &bar,
            [&bar](const std::string& error) { bar.showIdle(asSentence(error), true); });
}

void BackgroundJob::cancel() {
    ++generation_;
    pool_.clear();
    busy_ = false;
}

}  // namespace mantissa
