#pragma once

#include <QLockFile>
#include <QTimer>

#include "app/window/disk_worker.h"
#include "app/window/document.h"

namespace mantissa {

/// Autosaves a copy of the document while it has unsaved edits, and offers to restore the copies left by a crash. Each
/// window writes to a folder of its own, which it locks.
class CrashRecovery : public QObject {
    Q_OBJECT

public:
    explicit CrashRecovery(Document& document);
    /// Deletes this window's copy.
    ~CrashRecovery() override;

    /// Looks for the latest copy whose process has died, and emits offerChanged().
    void findAbandonedCopy();
    /// restore() and discard() act on the copy that is on offer.
    void restore();
    void discard();

Q_SIGNALS:
    /// Describes the copy on offer. Empty if there is none.
    void offerChanged(const QString& description);
    void failed(const QString& message);

private:
    void autosave();

    Document& document_;
    QString folder_;
    QLockFile lock_;
    QString abandonedFolder_;
    std::unique_ptr<QLockFile> abandonedLock_;
    std::shared_ptr<const Weights> writtenWeights_;  // Used only on the disk worker's thread.
    QTimer autosaveTimer_;
    std::unique_ptr<DiskWorker> disk_ = std::make_unique<DiskWorker>();
};

}  // namespace mantissa
