#pragma once

#include <chrono>
#include <map>
#include <tuple>

#include "engine/runs/run_log.h"

namespace mantissa::cli {

/// Prints a training job as it goes: as JSON Lines, or as text with a progress bar on a terminal.
class TrainReporter {
public:
    /// Records from before `firstStep` are the replayed history of a fix's parent run, and are not printed.
    TrainReporter(std::vector<RunLog> runs, bool json, int64_t firstStep);

    void report(const Record& record);
    void printSummary();
    const std::vector<RunLog>& runs() const { return runs_; }

private:
    void printLine(const RunLog& run, const std::string& text);
    void printEvent(const RunLog& run, const EventRecord& event);
    void showProgress(const RunLog& run, const StepRecord& step);

    std::vector<RunLog> runs_;  // Their step records are not kept.
    bool json_;
    int64_t firstStep_;
    int64_t stepsBefore_;  // The steps already taken by a run that continues from a checkpoint.
    bool showsBar_;
    std::map<std::tuple<int64_t, FindingKind, std::string>, int64_t> skips_;  // By run, cause and layer.
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    std::chrono::steady_clock::time_point lastShown_;
};

}  // namespace mantissa::cli
