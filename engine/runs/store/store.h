#pragma once

#include "engine/runs/run_log.h"
#include "engine/runs/store/run_claim.h"
#include "engine/runs/store/sqlite.h"

namespace mantissa {

inline constexpr int64_t kStoreVersion = 4;

/// A backup as the store keeps it, for unpackCheckpoint().
struct StoredCheckpoint {
    std::string facts, tensors;
};

/// Every run, in one SQLite file. Use each Store on one thread. Throws an InputError that names the file, or for a full
/// disk a sqlite::DiskFull that does.
class Store {
public:
    enum class Access { Existing, CreateIfMissing };

    /// An older store is upgraded. Another program's database, and one from a newer Mantissa, are refused and left
    /// untouched. An Existing store opens even on a disk that is read-only or full, and only its writes are refused.
    Store(const Path& path, Access access);

    /// $MANTISSA_STORE, else a file in the user's data folder.
    static Path defaultPath();
    const Path& path() const { return database_.path(); }

    /// What lets a run be resumed.
    struct Resumable {
        const Launch& launch;
        const RunClaim& claim;
        /// For a fork: the step of its parent's backup. It begins with that, and with the parent's log so far.
        std::optional<int64_t> forkedAt{};
    };
    /// Gives the run its id and start time, and makes it the first of its experiment if it has none. `project` and
    /// `machine` are JSON.
    void begin(RunInfo& info, const std::string& project, const std::string& machine,
               const std::optional<Resumable>& resumable = {});
    /// In one transaction. `ids` holds the run of each variant.
    void append(const std::vector<int64_t>& ids, const std::vector<Record>& records);

    // store_reading.cpp
    /// Oldest first.
    std::vector<RunLog> list();
    /// The run that an id, or "last", names.
    int64_t find(const std::string& reference);
    /// As list() has it.
    RunLog summary(int64_t id);
    RunLog load(int64_t id);
    /// With only what it recorded from that step on, and without answers.
    RunLog loadFrom(int64_t id, int64_t first);
    /// Hands over the log in stretches of some thousands of rows, so that its length costs no memory.
    void forEachStretch(int64_t id, bool withProbes, const std::function<void(const RunLog&)>& use);
    /// Those of its validations, each followed by its twin's if it has one.
    std::vector<std::string> metricNames(int64_t id);
    bool countsLostUpdates(int64_t id);
    /// As JSON: the project as it was when the run began, the machine, and the Launch, which older runs lack.
    std::string projectOf(int64_t id) { return textOf(id, "project"); }
    std::string machineOf(int64_t id) { return textOf(id, "machine"); }
    std::string launchOf(int64_t id) { return textOf(id, "launch"); }

    // stored_insight.cpp
    OverflowSnapshot overflowSnapshot(int64_t id, int64_t step);

    // stored_backups.cpp
    /// Empty if the run has none.
    StoredCheckpoint checkpointOf(int64_t id);
    /// Drops what these runs recorded after their backups, and marks them as running again.
    void rewind(const std::vector<int64_t>& ids);

    // store_upkeep.cpp
    void rename(int64_t id, const std::string& name);
    void annotate(int64_t id, const std::string& note);
    /// All of them or none, even on a full disk. A run that is still going is refused. False if they were deleted, but
    /// there was no room to give their space back to the disk.
    bool remove(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    /// One whole file, even while runs are being written.
    void copyTo(const Path& copy);

private:
    [[noreturn]] void refuseAsDamaged() const;
    void add(int64_t id, const EventRecord& event);
    void add(int64_t id, const EndRecord& end);

    // store_opening.cpp
    /// Reopens a store that could only be read, or throws why that still is so.
    void prepareToWrite();
    void reopen(const std::function<sqlite::Database(const Path&)>& open);
    /// Runs `work` with the store's journal in that folder, and with all other connections locked out.
    void withJournalIn(const Path& folder, const std::function<void()>& work);

    // store_upkeep.cpp
    void deleteRows(const std::vector<int64_t>& ids, bool onlyCheckpoints);
    void shrinkFile();

    // store_reading.cpp
    std::vector<RunLog> readRuns(int64_t firstId, int64_t lastId);
    std::string textOf(int64_t id, const char* column);
    /// In place of those that `run` has. Both ends count.
    void readRecords(RunLog& run, int64_t first, int64_t last, bool withProbes);
    std::vector<ValidationRecord> readValidations(int64_t id, int64_t first, int64_t last);
    /// Its last validation, and what was changed on the way.
    void completeSummary(RunLog& run);
    std::vector<EventRecord> readEvents(int64_t id, int64_t first, int64_t last, bool onlyChanges = false);

    // stored_insight.cpp
    void add(int64_t id, const ProbeRecord& probe);
    void add(int64_t id, const AnswersRecord& answers);
    void add(int64_t id, const OverflowSnapshot& overflowSnapshot);
    std::vector<ProbeRecord> readProbes(int64_t id, int64_t first, int64_t last);
    AnswersRecord readAnswers(int64_t id);
    std::multimap<std::string, int64_t> readOverflowSnapshotSteps(int64_t id);
    Weights readState(int64_t id, int64_t step, bool ofTwin);

    // stored_backups.cpp
    void add(int64_t id, const Checkpoint& checkpoint);
    void copyHistory(int64_t parent, int64_t id, int64_t step);
    void cutAtCheckpoint(int64_t id);

    sqlite::Database database_;
    bool isReadOnly_ = false;
};

}  // namespace mantissa
