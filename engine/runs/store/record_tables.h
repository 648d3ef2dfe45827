#pragma once

#include "engine/runs/run_log.h"
#include "engine/runs/store/sqlite.h"

namespace mantissa {

/// Writes and reads the log of a run: its rows in the tables of steps, validations, events, probes and answers.
/// The caller begins any transaction. A range of steps includes both its ends.
class RecordTables {
public:
    RecordTables(sqlite::Database& database, int64_t run) : database_(database), run_(run) {}

    void add(const StepRecord& step);
    void add(const ValidationRecord& validation);
    void add(const EventRecord& event);
    void add(const ProbeRecord& probe);
    void add(const PredictionsRecord& predictions);
    /// Writes how the run ended into its row of the table `runs`.
    void add(const EndRecord& end);

    std::vector<StepRecord> steps(int64_t first, int64_t last, size_t expectedCount = 0);
    std::vector<ValidationRecord> validations(int64_t first, int64_t last);
    std::vector<ValidationRecord> lastValidation();
    std::vector<EventRecord> events(int64_t first, int64_t last) { return readEvents(first, last, false); }
    /// Returns the events that changed or fixed the run.
    std::vector<EventRecord> changes() { return readEvents(0, INT64_MAX, true); }
    std::vector<ProbeRecord> probes(int64_t first, int64_t last);
    PredictionsRecord predictions();

    /// Returns the names of the validation metrics, each followed by its twin's if it has one.
    std::vector<std::string> metricNames();
    /// Returns the JSON names of the fields that only some steps have, and that one of this run's does.
    std::vector<std::string> optionalStepFields();

private:
    std::vector<EventRecord> readEvents(int64_t first, int64_t last, bool onlyChanges);

    sqlite::Database& database_;
    int64_t run_;
    /// Most rows go through these two, so they are prepared only once.
    std::optional<sqlite::Statement> addStep_, addMetric_;
};

}  // namespace mantissa
