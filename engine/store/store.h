#pragma once

#include "engine/store/run_log.h"
#include "engine/store/sqlite.h"

namespace mantissa {

inline constexpr int64_t kStoreVersion = 3;

/// Every run, in one SQLite file. Use each Store on one thread. Throws an InputError that names the file.
class Store {
public:
    enum class Access { Existing, CreateIfMissing };

    /// An older store is upgraded. Another program's database, and one from a newer Mantissa, are refused and left
    /// untouched.
    Store(const Path& path, Access access);

    /// $MANTISSA_STORE, else a file in the user's data folder.
    static Path defaultPath();

    /// Gives the run its id and start time, and makes it the first of its experiment if it has none. `project` and
    /// `machine` are JSON.
    void begin(RunInfo& info, const std::string& project, const std::string& machine);
    /// In one transaction. `ids` holds the run of each variant.
    void append(const std::vector<int64_t>& ids, const std::vector<Record>& records);

    /// Oldest first.
    std::vector<RunLog> list();
    /// The run that an id, or "last", names.
    int64_t find(const std::string& reference);
    RunLog load(int64_t id);
    /// The project as it was when the run began, as JSON.
    std::string projectOf(int64_t id);
    Checkpoint checkpoint(int64_t id, int64_t step);

private:
    /// 0 for an empty database that may become a store.
    int64_t version(Access access);
    std::vector<RunLog> readRuns(int64_t firstId, int64_t lastId);
    std::vector<ValidationRecord> readValidations(int64_t id, bool onlyLast);

    std::vector<EventRecord> readEvents(int64_t id);
    void add(int64_t id, const EventRecord& event);
    [[noreturn]] void refuseAsDamaged() const;

    // stored_insight.cpp
    void add(int64_t id, const ProbeRecord& probe);
    void add(int64_t id, const AnswersRecord& answers);
    void add(int64_t id, const Checkpoint& checkpoint);
    /// Its probes, its answers and the places of its checkpoints.
    void readInsight(RunLog& run);
    Weights readState(int64_t id, int64_t step, bool ofTwin);

    sqlite::Database database_;
};

}  // namespace mantissa
