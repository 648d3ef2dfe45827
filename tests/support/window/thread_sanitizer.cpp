// Debian's Qt is not built for the thread sanitizer, which therefore cannot see the locks with which Qt passes work
// between threads. These definitions interpose on Qt's own, and annotate the happens-before order.

#ifdef __SANITIZE_THREAD__

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <QEvent>
#include <QThreadPool>

namespace {

class PoolJob final : public QRunnable {
public:
    PoolJob(QThreadPool* pool, std::function<void()> job) : pool_(pool), job_(std::move(job)) { __tsan_release(this); }

    void run() override {
        __tsan_acquire(this);
        QThreadPool* const pool = pool_;
        std::exchange(job_, nullptr)();
        __tsan_release(pool);
    }

private:
    QThreadPool* pool_;
    std::function<void()> job_;
};

bool beforeEvent(void** receiverAndEvent) {
    if (static_cast<QEvent*>(receiverAndEvent[1])->type() == QEvent::MetaCall) __tsan_acquire(receiverAndEvent[0]);
    return false;
}

template <class Function>
Function* originalSymbol(const char* symbol) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol));
}

}  // namespace

// tests/CMakeLists.txt passes this name to the linker as undefined, so that this object file is linked in.
extern "C" const bool kQtIsOrdered = QInternal::registerCallback(QInternal::EventNotifyCallback, beforeEvent);

void QThreadPool::start(std::function<void()> job, int priority) {
    start(new PoolJob(this, std::move(job)), priority);
}

bool QThreadPool::waitForDone(int milliseconds) {
    const bool done = originalSymbol<bool(QThreadPool*, int)>("_ZN11QThreadPool11waitForDoneEi")(this, milliseconds);
    __tsan_acquire(this);
    return done;
}

bool QMetaObject::invokeMethodImpl(QObject* receiver, QtPrivate::QSlotObjectBase* slot, Qt::ConnectionType type,
                                   void* result) {
    __tsan_release(receiver);
    return originalSymbol<bool(QObject*, QtPrivate::QSlotObjectBase*, Qt::ConnectionType, void*)>(
        "_ZN11QMetaObject16invokeMethodImplEP7QObjectPN9QtPrivate15QSlotObjectBaseEN2Qt14ConnectionTypeEPv")(
        receiver, slot, type, result);
}

#endif
