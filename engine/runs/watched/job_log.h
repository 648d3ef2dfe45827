#pragma once

#include <chrono>

#include "engine/runs/watched/log_entries.h"
#include "engine/support/path.h"

namespace mantissa {

/// Whether the file begins as the log of a watched job does.
bool isJobLog(const Path& path);

/// One rank's file, which may still be growing.
class RankLog {
public:
    explicit RankLog(Path path) : path_(std::move(path)) {}

    const Path& path() const { return path_; }
    /// Returns the next entry without taking it, or null if there is no further whole line yet. Throws InputError.
    LogEntry* peek();
    void pop() { next_.reset(); }
    /// Throws InputError if the last whole line was not JSON.
    void requireNoBrokenLine() const;

private:
    std::optional<std::string> readLine();

    Path path_;
    int64_t offset_ = 0, lineNumber_ = 0;
    std::string buffer_;  // The bytes before `offset_`, of which the first `used_` have been read.
    size_t used_ = 0;
    std::optional<LogEntry> next_;
    /// Why the last line was not JSON. That is no error if the job was killed there, and the next line begins another.
    std::optional<std::string> brokenLine_;
};

/// Reads the log of a watched job. Each step of rank 0 is merged with that of the ranks whose files lie beside its own.
class JobLog {
public:
    /// With `job`, it passes over all the log's other jobs.
    explicit JobLog(const Path& path, std::string job = "");

    /// Returns the next entry, or nothing if that has not been written yet. Each job has a JobHeader first, and a
    /// JobEnd last. With `isComplete` it waits for no rank, and ends a job whose log is cut off. Throws InputError.
    std::optional<LogEntry> next(bool isComplete);
    /// Returns the files of the current job.
    std::vector<std::string> files() const;

private:
    struct OtherRank {
        int64_t rank;
        RankLog log;
        bool isInJob = false;
        bool isLate = false;  // Whether it has been waited for in vain. It is not, until it has caught up.
        std::optional<JobEnd> end{};
    };

    void beginJob(const JobHeader& header);
    JobEnd endJob(JobEnd end);
    /// Takes the rank's entries before that step. Returns null if it has no such step, or none yet.
    LoggedStep* advanceTo(OtherRank& other, int64_t step);
    /// Returns false if some rank is still worth waiting for.
    bool mergeRanks(LoggedStep& step, const JobHeader& header, bool isComplete);

    RankLog own_;
    std::string wantedJob_;
    std::optional<JobHeader> job_;
    int64_t steps_ = 0;
    std::vector<OtherRank> others_;
    std::optional<JobNotice> notice_;  // About ranks that are missing. It is the next entry.
    std::optional<std::chrono::steady_clock::time_point> waitingSince_;
};

}  // namespace mantissa
