#pragma once

#include <chrono>

#include "engine/runs/run_log.h"

namespace mantissa::cli {

/// Prints a training job as it goes: as JSON Lines, or in words with a progress bar on a terminal.
class TrainReporter {
public:
    /// What comes before `firstStep` is another run's history, and is not printed.
    TrainReporter(std::vector<RunLog> runs, bool json, int64_t firstStep);

    void report(const Record& record);
    void summarise();
    const std::vector<RunLog>& runs() const { return runs_; }

private:
    void say(const RunLog& run, const std::string& words);
    void showProgress(const RunLog& run, const StepRecord& step);

    std::vector<RunLog> runs_;  // Without their steps.
    bool json_;
    int64_t firstStep_;
    int64_t stepsBefore_;  // Of a run that goes on from a backup.
    bool showsBar_;
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    std::chrono::steady_clock::time_point lastShown_;
};

}  // namespace mantissa::cli
