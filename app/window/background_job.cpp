#include "app/window/background_job.h"

#include "engine/support/error.h"
#include "widgets/compare/job_bar.h"

namespace mantissa {

BackgroundJob::~BackgroundJob() {
    cancel();
    pool_.waitForDone();
}

void BackgroundJob::start(const std::function<Then(const Cancelled&)>& work) {
    cancel();
    busy_ = true;
    const Cancelled cancelled = [this, own = latest_.load()] { return latest_ != own; };
    pool_.start([this, work, cancelled] {
        Then then;
        try {
            then = work(cancelled);
        } catch (const std::exception& error) {
            then = [this, message = describeFailure(error)] { Q_EMIT failed(message); };
        }
        post(cancelled, [this, then] {
            busy_ = false;
            then();
        });
    });
}

void BackgroundJob::post(const Cancelled& cancelled, const Then& then) {
    QMetaObject::invokeMethod(this, [cancelled, then] {
        if (!cancelled()) then();
    });
}

void BackgroundJob::reportTo(JobBar& bar, const QString& whenCancelled) {
    connect(&bar, &JobBar::cancelRequested, this, [this, &bar, whenCancelled] {
        cancel();
        bar.showIdle(whenCancelled);
    });
    connect(this, &BackgroundJob::failed, &bar,
            [&bar](const std::string& why) { bar.showIdle(asSentence(why), true); });
}

void BackgroundJob::cancel() {
    ++latest_;
    pool_.clear();
    busy_ = false;
}

}  // namespace mantissa
