#pragma once

#include <QWidget>

#include "app/window/disk_worker.h"
#include "engine/files/project.h"
#include "engine/store/run_log.h"

namespace mantissa {

/// The window's side of the store. Every answer comes later, as a signal.
class StoredRuns : public QObject {
    Q_OBJECT

public:
    StoredRuns(Path store, DiskWorker& disk, QWidget* window)
        : store_(std::move(store)), disk_(disk), window_(window) {}

    const Path& path() const { return store_; }

    void list();
    void load(const std::vector<int64_t>& ids);
    void exportCsv(const std::vector<int64_t>& ids);
    void exportCsv(const std::vector<RunLog>& runs);
    /// Reads the project that a run began with. Call it off the window's thread.
    std::function<Project()> projectLoader(int64_t id) const;

Q_SIGNALS:
    void listed(const std::vector<mantissa::RunLog>& runs);
    void loaded(const std::vector<mantissa::RunLog>& runs);
    void exported(const QString& path);

private:
    void exportCsv(int64_t firstId, const std::function<std::vector<RunLog>()>& read);

    Path store_;
    DiskWorker& disk_;
    QWidget* window_;
};

}  // namespace mantissa
