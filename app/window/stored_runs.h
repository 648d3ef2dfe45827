#pragma once

#include "app/window/background_job.h"
#include "app/window/disk_worker.h"
#include "engine/project/project.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// To be moved from: a long run is too large to copy.
using LoadedRuns = std::shared_ptr<std::vector<RunLog>>;

bool isStoreFile(const Path& path);

/// The window's side of the store. Every answer comes later, as a signal.
class StoredRuns : public QObject {
    Q_OBJECT

public:
    StoredRuns(Path store, DiskWorker& disk) : store_(std::move(store)), disk_(disk) {}

    const Path& path() const { return store_; }

    /// In place of this one, if it can be read.
    void open(const Path& store);
    void list();
    /// For asking again and again: it shows no busy cursor, and answers only if something has changed.
    void listQuietly();
    void load(const std::vector<int64_t>& ids);
    void edit(const RunInfo& run);
    void remove(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    /// Reads the project that a run began with. Call it off the window's thread.
    std::function<Project()> projectLoader(int64_t id) const;

Q_SIGNALS:
    void opened();
    void listed(const std::vector<mantissa::RunLog>& runs);
    void loaded(const mantissa::LoadedRuns& runs);
    void removed(const std::vector<int64_t>& ids, bool onlyCheckpoints);

private:
    void announce(const std::vector<RunLog>& runs);

    Path store_;
    std::string lastListed_;
    DiskWorker& disk_;
    BackgroundJob listing_;
};

}  // namespace mantissa
