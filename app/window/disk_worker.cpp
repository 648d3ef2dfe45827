#include "app/window/disk_worker.h"

#include "engine/support/error.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {

void DiskWorker::run(const std::function<Callback()>& job) {
    if (pending_++ == 0) Q_EMIT busyChanged(true);
    pool_.start([this, job] {
        Callback onDone;
        try {
            onDone = job();
        } catch (const std::exception& error) {
            onDone = [this, message = asSentence(describeFailure(error))] { Q_EMIT failed(message); };
        }
        QMetaObject::invokeMethod(this, [this, onDone] {
            if (--pending_ == 0) Q_EMIT busyChanged(false);
            onDone();
        });
    });
}

}  // namespace mantissa
