#pragma once

#include "app/window/background_job.h"
#include "app/window/disk_worker.h"
#include "engine/project/project.h"
#include "engine/runs/run_log.h"

namespace mantissa {

/// Runs that are passed in a signal. The receiver moves them out, because a long run is too large to copy.
using LoadedRuns = std::shared_ptr<std::vector<RunLog>>;

bool isStoreFile(const Path& path);

/// Asynchronous access to the run store for the GUI. Each call returns at once, and its result arrives as a signal.
class StoredRuns : public QObject {
    Q_OBJECT

public:
    StoredRuns(Path store, DiskWorker& disk);

    const Path& path() const { return path_; }

    /// Switches to another store, if that can be read.
    void open(const Path& store);
    void list();
    /// Like list(), but shows no busy cursor, and emits listed() only if something has changed.
    void poll();
    void load(const std::vector<int64_t>& ids);
    /// Adds a watched job's log to the store, loads its last run, and follows the file until the job ends or another is
    /// opened.
    void followLog(const Path& log);
    void setNameAndNote(const RunInfo& run);
    void remove(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    /// Returns a function that reads the project that a run began with. Call that function off the GUI thread.
    std::function<Project()> projectLoader(int64_t id) const;

Q_SIGNALS:
    void opened();
    void logFailed(const std::string& message);
    void listed(const std::vector<mantissa::RunLog>& runs);
    void loaded(const mantissa::LoadedRuns& runs);
    void removed(const std::vector<int64_t>& ids, bool onlyCheckpoints);

private:
    void emitListed(const std::vector<RunLog>& runs);

    Path path_;
    std::string lastSignature_;
    DiskWorker& disk_;
    BackgroundJob pollJob_, logJob_;
};

}  // namespace mantissa
