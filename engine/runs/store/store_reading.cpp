// Runs and their logs, as they come out of the store.

#include <QString>
#include <QSysInfo>
#include <algorithm>
#include <charconv>
#include <csignal>

#include "engine/runs/store/packing.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

/// For the runs of earlier versions, which held no claim.
bool hasDied(const std::string& host, int64_t process) {
    return host != QSysInfo::machineHostName().toStdString() ||
           (kill(static_cast<pid_t>(process), 0) != 0 && errno == ESRCH);
}

bool canResume(const RunLog& run, const std::string& statusOfCheckpoint) {
    switch (run.tally.status) {
        case RunStatus::Stopped: return run.checkpointStep.has_value();
        // Without a backup it starts again, unless it began from another run.
        case RunStatus::Interrupted: return run.checkpointStep || run.info.parent == 0;
        // An overflow would only happen again, but a lack of memory need not.
        case RunStatus::Failed: return run.checkpointStep && statusOfCheckpoint != kRunStatuses.of(RunStatus::Failed);
        default: return false;
    }
}

}  // namespace

std::vector<RunLog> Store::readRuns(int64_t firstId, int64_t lastId) {
    sqlite::Statement row = database_.prepare(
        "SELECT id, started, title, variant, policy, backend, arithmetic, scaling, has_twin, planned_steps,"
        " steps_per_epoch, batch_size, runs.status, steps, skipped_steps, step_ms, reason, host, process, experiment,"
        " memory, twin_memory, fingerprint, parent, own_ms, twin_ms, probe_share, name, note, launch != '', step,"
        " backups.status FROM runs LEFT JOIN backups ON run = id WHERE id BETWEEN ? AND ? ORDER BY id");
    const auto count = [&](int column, int64_t least) {
        return std::clamp(row.integer(column), least, INT64_MAX >> 16);
    };
    std::vector<RunLog> runs;
    for (row.with(firstId, lastId); row.next();) {
        const auto scaling = kLossScaleModes.find(row.string(7));
        const auto status = kRunStatuses.find(row.string(12));
        if (!scaling || !status) refuseAsDamaged();
        RunLog& run = runs.emplace_back(
            RunLog{{row.integer(0), row.integer(19), row.string(1), row.string(2), row.string(3), row.string(4),
                    row.string(5), row.string(6), *scaling, row.integer(8) != 0, count(9, 0), count(10, 1),
                    count(11, 0), row.optionalReal(20), row.optionalReal(21), row.string(22), row.integer(23),
                    row.string(27), row.string(28)},
                   {*status, count(13, 0), count(14, 0), row.real(15), row.string(16), row.optionalReal(24),
                    row.optionalReal(25), row.optionalReal(26)}});
        const bool hasLaunch = row.integer(29) != 0;
        if (*status == RunStatus::Running &&
            (hasLaunch ? !RunClaim::isTaken(path(), run.info.id) : hasDied(row.string(17), row.integer(18))))
            run.tally.status = RunStatus::Interrupted;
        if (!row.isNull(30)) run.checkpointStep = count(30, 0);
        run.canResume = hasLaunch && canResume(run, row.string(31));
    }
    return runs;
}

std::vector<ValidationRecord> Store::readValidations(int64_t id, int64_t first, int64_t last) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, metric, value, twin_value FROM validations WHERE run = ? AND step BETWEEN ? AND ?"
        " ORDER BY step, rowid");
    std::vector<ValidationRecord> validations;
    for (row.with(id, first, last); row.next();) {
        if (validations.empty() || validations.back().step != row.integer(0)) validations.push_back({row.integer(0)});
        validations.back().metrics.push_back({row.string(1), row.real(2), row.optionalReal(3)});
    }
    return validations;
}

void Store::completeSummary(RunLog& run) {
    const int64_t last =
        database_.queryInteger(fmt::format("SELECT max(step) FROM validations WHERE run = {}", run.info.id));
    run.validations = readValidations(run.info.id, last, last);
    for (const EventRecord& event : readEvents(run.info.id, 0, INT64_MAX, true)) run.info.noteChange(event);
}

std::vector<EventRecord> Store::readEvents(int64_t id, int64_t first, int64_t last, bool onlyChanges) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, layer, pass, message, kind, tensor, value, format, data_row, change FROM events"
        " WHERE run = ? AND step BETWEEN ? AND ? AND (NOT ? OR pass = ?) ORDER BY step, rowid");
    std::vector<EventRecord> events;
    for (row.with(id, first, last, onlyChanges, std::string(EventRecord::kChange)); row.next();) {
        EventRecord& event =
            events.emplace_back(EventRecord{row.integer(0), row.string(1), row.string(2), row.string(3)});
        const auto parse = [&] {
            if (!row.string(9).empty()) event.change = changeIn(row.string(9));
            const std::optional<FindingKind> kind = kFindingKinds.find(row.string(4));
            if (!kind) return;
            event.finding = {*kind, row.string(5), row.optionalReal(6),
                             row.string(7).empty() ? std::nullopt : std::optional(Format::parse(row.string(7))),
                             row.isNull(8) ? std::nullopt : std::optional(row.integer(8))};
        };
        if (whyRefused(parse)) refuseAsDamaged();
    }
    return events;
}

void Store::readRecords(RunLog& run, int64_t first, int64_t last, bool withProbes) {
    const int64_t id = run.info.id;
    sqlite::Statement row = database_.prepare(
        "SELECT step, loss, loss_scale, learning_rate, skipped, twin_loss, divergence, ms, lost_updates FROM steps"
        " WHERE run = ? AND step BETWEEN ? AND ? ORDER BY step");
    run.steps.clear();
    for (row.with(id, first, last); row.next();) {
        run.steps.push_back({row.integer(0), row.real(1), row.real(2), row.real(3), row.integer(4) != 0,
                             row.optionalReal(5), row.optionalReal(6), row.real(7), row.optionalReal(8)});
    }
    run.validations = readValidations(id, first, last);
    run.events = readEvents(id, first, last);
    if (withProbes) run.probes = readProbes(id, first, last);
}

std::vector<RunLog> Store::list() {
    std::vector<RunLog> runs = readRuns(0, INT64_MAX);
    for (RunLog& run : runs) completeSummary(run);
    return runs;
}

int64_t Store::find(const std::string& reference) {
    const int64_t last = database_.queryInteger("SELECT max(id) FROM runs");
    if (last == 0) refuse("{}: the store has no runs yet.", path().string());
    if (reference == "last") return last;
    int64_t id = 0;
    const char* const end = reference.data() + reference.size();
    if (std::from_chars(reference.data(), end, id).ptr == end && !readRuns(id, id).empty()) return id;
    refuse("{}: there is no run '{}'. Give an id from `mantissa runs`, or 'last'.", path().string(), reference);
}

RunLog Store::summary(int64_t id) {
    std::vector<RunLog> runs = readRuns(id, id);
    if (runs.empty()) refuse("{}: there is no run {}. It may have been deleted.", path().string(), id);
    completeSummary(runs.front());
    return std::move(runs.front());
}

RunLog Store::loadFrom(int64_t id, int64_t first) {
    constexpr int64_t kLeastBytesOfAStep = 16;
    RunLog run;
    const auto read = [&] {
        run = summary(id);
        const int64_t bytes = database_.queryInteger("PRAGMA page_count") * database_.queryInteger("PRAGMA page_size");
        run.steps.reserve(std::clamp<int64_t>(run.tally.steps - first + 1, 0, bytes / kLeastBytesOfAStep));
        readRecords(run, first, INT64_MAX, true);
        run.overflowSnapshots = readOverflowSnapshotSteps(id);
    };
    database_.transaction(read, "BEGIN");  // The run may still be growing.
    return run;
}

RunLog Store::load(int64_t id) {
    RunLog run = loadFrom(id, 0);
    run.answers = readAnswers(id);
    return run;
}

void Store::forEachStretch(int64_t id, bool withProbes, const std::function<void(const RunLog&)>& use) {
    constexpr int64_t kRows = 4096;
    RunLog run = summary(id);
    // What a run adds meanwhile is left out, so that the log agrees with the summary.
    const int64_t end = run.tally.status == RunStatus::Running ? run.tally.steps : INT64_MAX;
    const auto lastOf = [&](const char* table, int64_t first) {
        sqlite::Statement row = database_.prepare(
            fmt::format("SELECT step FROM {} WHERE run = ? AND step >= ? ORDER BY step LIMIT 1 OFFSET ?", table));
        return row.with(id, first, kRows).next() ? std::max(first, row.integer(0)) : INT64_MAX;
    };
    for (int64_t last = -1; last < end;) {
        const int64_t first = last + 1;
        const auto read = [&] {
            if (readRuns(id, id).empty())
                refuse("{}: run {} was deleted while it was being read.", path().string(), id);
            last = std::min({end, lastOf("steps", first), withProbes ? lastOf("probes", first) : end});
            readRecords(run, first, last, withProbes);
        };
        // `use` is outside the transaction. With a rollback journal, a slow reader would hold up every writer.
        database_.transaction(read, "BEGIN");
        // Only a damaged index finds a step that is then not there, and it could do so for ever.
        if (run.steps.empty() && last < end) refuseAsDamaged();
        use(run);
    }
}

std::vector<std::string> Store::metricNames(int64_t id) {
    sqlite::Statement row = database_.prepare(
        "SELECT metric, count(twin_value) FROM validations WHERE run = ?1"
        " AND step = (SELECT min(step) FROM validations WHERE run = ?1) GROUP BY metric ORDER BY min(rowid)");
    std::vector<std::string> names;
    for (row.with(id); row.next();) {
        names.push_back(row.string(0));
        if (row.integer(1) > 0) names.push_back("twin_" + row.string(0));
    }
    return names;
}

bool Store::countsLostUpdates(int64_t id) {
    return database_.prepare("SELECT 1 FROM steps WHERE run = ? AND lost_updates IS NOT NULL").with(id).next();
}

std::string Store::textOf(int64_t id, const char* column) {
    sqlite::Statement row = database_.prepare(fmt::format("SELECT {} FROM runs WHERE id = ?", column));
    row.with(summary(id).info.id).next();
    return row.string(0);
}

}  // namespace mantissa
