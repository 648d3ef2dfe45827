#pragma once

#include "engine/runs/store/checkpoint_store.h"
#include "engine/runs/store/record_tables.h"
#include "engine/runs/store/run_lock.h"

namespace mantissa {

/// The database of all runs, which is one SQLite file. Use each Store on one thread. Its functions throw an InputError
/// that names the file, or sqlite::DiskFull.
class Store {
public:
    using Access = StoreFile::Access;

    Store(const Path& path, Access access) : file_(path, access) {}

    /// Returns $MANTISSA_STORE, or else a file in the user's data folder.
    static Path defaultPath();
    const Path& path() const { return file_.path(); }

    CheckpointStore checkpoints() { return CheckpointStore(file_); }
    RecordTables records(int64_t id) { return {file_.database(), id}; }

    /// What begin() needs for a run that can be resumed later.
    struct Resumable {
        const LaunchSettings& launch;
        const RunLock& runLock;
        /// For a fork, the step of its parent's checkpoint. The fork starts with that checkpoint and the log up to it.
        std::optional<int64_t> forkedAt{};
    };
    /// Adds a run, and fills in its id and start time. A run with no experiment becomes the first of a new one.
    /// `project` and `machine` are JSON.
    void begin(RunInfo& info, const std::string& project, const std::string& machine,
               const std::optional<Resumable>& resumable = {});
    /// Writes the records in one transaction. `ids` holds the run of each variant.
    void append(const std::vector<int64_t>& ids, const std::vector<Record>& batch);

    /// Returns the summary of every run, oldest first.
    std::vector<RunLog> list();
    /// Returns the run that an id, or "last", names.
    int64_t find(const std::string& reference);
    /// Returns a run with its totals, changes and last validation, but none of its log.
    RunLog summary(int64_t id);
    RunLog load(int64_t id);
    /// Returns a run with only what it recorded from step `first` on, and without its predictions.
    RunLog loadFrom(int64_t id, int64_t first);
    /// Passes the log to `use` in chunks of some thousands of rows, so that a long run costs no more memory.
    void forEachChunk(int64_t id, bool withProbes, const std::function<void(const RunLog&)>& use);
    /// These return JSON: the project as it was when the run began, the machine, and the LaunchSettings.
    std::string readProjectJson(int64_t id) { return readColumn(id, "project"); }
    std::string readMachineJson(int64_t id) { return readColumn(id, "machine"); }
    std::string readLaunchJson(int64_t id) { return readColumn(id, "launch"); }

    void rename(int64_t id, const std::string& name);
    void annotate(int64_t id, const std::string& note);
    /// Deletes all these runs or none, even on a full disk. A run that is still training is refused. Returns false if
    /// they were deleted, but there was no room to give their space back to the disk.
    bool remove(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    /// Writes a consistent copy as one file, even while runs are being written.
    void copyTo(const Path& copy);

private:
    /// Reads rows of the table `runs`. The range includes both its ends.
    std::vector<RunLog> readRuns(int64_t firstId, int64_t lastId);
    std::string readColumn(int64_t id, const char* column);
    /// Adds the run's last validation, and its changes.
    void completeSummary(RunLog& run);
    /// Replaces the records that `run` holds with those of steps `first` to `last`.
    void readLog(RunLog& run, int64_t first, int64_t last, bool withProbes, size_t expectedSteps = 0);

    StoreFile file_;
};

}  // namespace mantissa
