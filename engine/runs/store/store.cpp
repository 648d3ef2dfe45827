#include "engine/runs/store/store.h"

#include <unistd.h>

#include <QDateTime>
#include <QFile>
#include <QStandardPaths>
#include <QSysInfo>
#include <algorithm>
#include <charconv>

#include "engine/io/output_file.h"
#include "engine/runs/store/file_system.h"
#include "engine/runs/store/schema.h"
#include "engine/runs/store/serialization.h"
#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

constexpr size_t kMaxNameBytes = 400, kMaxNoteBytes = 100'000;

bool canResume(const RunLog& run, const std::string& statusOfCheckpoint) {
    switch (run.totals.status) {
        case RunStatus::Stopped: return run.checkpointStep.has_value();
        // Without a checkpoint, a run starts again from step 1, unless it began from another run.
        case RunStatus::Interrupted: return run.checkpointStep || run.info.parent == 0;
        // A failure that is in the checkpoint, such as an overflow, would happen again. A lack of memory need not.
        case RunStatus::Failed: return run.checkpointStep && statusOfCheckpoint != kRunStatuses.of(RunStatus::Failed);
        default: return false;
    }
}

}  // namespace

Path Store::defaultPath() {
    if (const QByteArray named = qgetenv("MANTISSA_STORE"); !named.isEmpty()) return named.toStdString();
    const QString folder = QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation);
    return Path(QFile::encodeName(folder).toStdString()) / "mantissa" / "runs.sqlite";
}

void Store::begin(RunInfo& info, const std::string& project, const std::string& machine,
                  const std::optional<Resumable>& resumable) {
    sqlite::Database& database = file_.writable();
    if (resumable) resumable->runLock.reserveSpace();
    info.started = QDateTime::currentDateTimeUtc().toString(Qt::ISODate).toStdString();
    sqlite::Statement insert = database.prepare(
        "INSERT INTO runs (started, title, variant, policy, policy_json, backend, arithmetic, arithmetic_json, scaling,"
        " has_twin, planned_steps, steps_per_epoch, batch_size, host, process, machine, project, memory, twin_memory,"
        " fingerprint, parent, launch) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)");
    database.transaction([&] {
        insert
            .with(info.started, info.title, info.variant, info.policy.describe(), toJson(info.policy), info.backend,
                  info.arithmetic.describe(), toJson(info.arithmetic), kLossScaleModes.of(info.scaling), info.hasTwin,
                  info.plannedSteps, info.stepsPerEpoch, info.batchSize, QSysInfo::machineHostName().toStdString(),
                  int64_t{getpid()}, machine, project, info.memory, info.twinMemory, info.fingerprint, info.parent,
                  resumable ? toJson(resumable->launch) : "")
            .next();
        info.id = database.lastRowId();
        if (info.experiment == 0) info.experiment = info.id;
        database.prepare("UPDATE runs SET experiment = ? WHERE id = ?").with(info.experiment, info.id).next();
        if (!resumable) return;
        if (!resumable->runLock.tryLock(info.id))
            refuse(Remedy::ChooseStore, "{}: cannot lock a new run. Use a store on a local disk.", path().string());
        if (!resumable->forkedAt) return;
        if (summary(info.parent).checkpointStep != resumable->forkedAt)
            refuse("run {} has made a newer backup meanwhile. Fork it again.", info.parent);
        checkpoints().fork(info.parent, info.id);
    });
}

void Store::append(const std::vector<int64_t>& ids, const std::vector<Record>& batch) {
    sqlite::Database& database = file_.writable();
    std::vector<RecordTables> tables;
    tables.reserve(ids.size());
    for (const int64_t id : ids) tables.push_back(records(id));
    sqlite::Statement count =
        database.prepare("UPDATE runs SET steps = steps + ?, skipped_steps = skipped_steps + ? WHERE id = ?");
    database.transaction([&] {
        std::map<int64_t, EndRecord> added;
        for (const Record& record : batch) {
            const int64_t id = ids.at(record.variant);
            std::visit(
                Overloaded{
                    [&](const StepRecord& step) {
                        tables[record.variant].add(step);
                        ++added[id].steps;
                        added[id].skippedSteps += step.skipped ? 1 : 0;
                    },
                    [&](const std::shared_ptr<const OverflowSnapshot>& snapshot) { checkpoints().save(id, *snapshot); },
                    [&](const Checkpoints& all) {
                        for (const auto& [variant, each] : all) checkpoints().save(ids.at(variant), *each);
                    },
                    [&](const auto& other) { tables[record.variant].add(other); },
                },
                record.body);
        }
        for (const auto& [id, totals] : added) count.with(totals.steps, totals.skippedSteps, id).next();
    });
}

std::vector<RunLog> Store::readRuns(int64_t firstId, int64_t lastId) {
    sqlite::Statement row = file_.database().prepare(
        "SELECT id, experiment, started, title, variant, policy_json, backend, arithmetic_json, scaling, has_twin,"
        " planned_steps, steps_per_epoch, batch_size, memory, twin_memory, fingerprint, parent, name, note,"
        " runs.status, steps, skipped_steps, step_ms, reason, own_ms, twin_ms, probe_share, launch != '', step,"
        " backups.status, evidence, iif(json_valid(project), json_extract(project, '$.training.seed'), NULL)"
        " FROM runs LEFT JOIN backups ON run = id WHERE id BETWEEN ? AND ? ORDER BY id");
    // The counts of a damaged store must not overflow in later arithmetic.
    const auto count = [&](int column, int64_t minimum) {
        return std::clamp(row.integer(column), minimum, INT64_MAX >> 16);
    };
    std::vector<RunLog> runs;
    const auto parseRow = [&] {
        runs.push_back({{row.integer(0), row.integer(1), row.string(2), row.string(3), row.string(4),
                         policySummaryFromJson(row.string(5)), row.string(6), arithmeticFromJson(row.string(7)),
                         kLossScaleModes.parse(row.string(8)), row.integer(9) != 0, count(10, 0), count(11, 1),
                         count(12, 0), row.optionalReal(13), row.optionalReal(14), row.string(15), row.integer(16),
                         row.string(17), row.string(18)},
                        {kRunStatuses.parse(row.string(19)), count(20, 0), count(21, 0), row.real(22), row.string(23),
                         row.optionalReal(24), row.optionalReal(25), row.optionalReal(26)}});
        if (row.string(30).empty()) return;
        Evidence evidence = evidenceFromJson(row.string(30));
        evidence.isWatched = runs.back().info.isWatched();
        runs.back().totals.evidence = std::make_shared<const Evidence>(std::move(evidence));
    };
    for (row.with(firstId, lastId); row.next();) {
        if (whyRefused(parseRow)) refuseDamagedStore(file_.database());
        RunLog& run = runs.back();
        if (run.totals.status == RunStatus::Running && !RunLock::isLocked(path(), run.info.id))
            run.totals.status = RunStatus::Interrupted;
        run.info.seed = row.optionalInteger(31);
        if (!row.isNull(28)) run.checkpointStep = count(28, 0);
        run.canResume = row.integer(27) != 0 && !run.info.isWatched() && canResume(run, row.string(29));
    }
    return runs;
}

void Store::completeSummary(RunLog& run) {
    RecordTables tables = records(run.info.id);
    run.validations = tables.lastValidation();
    for (const EventRecord& event : tables.changes()) run.info.recordChange(event);
}

void Store::readLog(RunLog& run, int64_t first, int64_t last, bool withProbes, size_t expectedSteps) {
    RecordTables tables = records(run.info.id);
    run.steps = tables.steps(first, last, expectedSteps);
    run.validations = tables.validations(first, last);
    run.events = tables.events(first, last);
    if (withProbes) run.probes = tables.probes(first, last);
}

std::vector<RunLog> Store::list() {
    std::vector<RunLog> runs = readRuns(0, INT64_MAX);
    for (RunLog& run : runs) completeSummary(run);
    return runs;
}

int64_t Store::find(const std::string& reference) {
    const int64_t last = file_.database().queryInteger("SELECT max(id) FROM runs");
    if (last == 0) refuse("{}: the store has no runs yet.", path().string());
    if (reference == "last") return last;
    int64_t id = 0;
    const char* const end = reference.data() + reference.size();
    if (std::from_chars(reference.data(), end, id).ptr == end && !readRuns(id, id).empty()) return id;
    refuse(Remedy::ListRuns, "{}: there is no run '{}'. Give a run's id, or 'last'.", path().string(), reference);
}

RunLog Store::summary(int64_t id) {
    std::vector<RunLog> runs = readRuns(id, id);
    if (runs.empty()) refuse("{}: there is no run {}. It may have been deleted.", path().string(), id);
    completeSummary(runs.front());
    return std::move(runs.front());
}

RunLog Store::loadFrom(int64_t id, int64_t first) {
    constexpr int64_t kMinBytesPerStep = 16;
    sqlite::Database& database = file_.database();
    RunLog run;
    const auto read = [&] {
        run = summary(id);
        // A damaged count of steps must not make it reserve more than the file could hold.
        const int64_t bytes = database.queryInteger("PRAGMA page_count") * database.queryInteger("PRAGMA page_size");
        readLog(run, first, INT64_MAX, true,
                std::clamp<int64_t>(run.totals.steps - first + 1, 0, bytes / kMinBytesPerStep));
        run.overflowSnapshots = checkpoints().overflowSnapshotSteps(id);
    };
    database.transaction(read, "BEGIN");  // The run may still be growing.
    return run;
}

RunLog Store::load(int64_t id) {
    RunLog run = loadFrom(id, 0);
    run.predictions = records(id).predictions();
    return run;
}

void Store::forEachChunk(int64_t id, bool withProbes, const std::function<void(const RunLog&)>& use) {
    constexpr int64_t kRowsPerChunk = 4096;
    RunLog run = summary(id);
    // What a run adds meanwhile is left out, so that the log agrees with the summary.
    const int64_t end = run.totals.status == RunStatus::Running ? run.totals.steps : INT64_MAX;
    // Returns the step at which a chunk that begins at `first` has about kRowsPerChunk rows of this table.
    const auto chunkEnd = [&](const char* table, int64_t first) {
        sqlite::Statement row = file_.database().prepare(
            fmt::format("SELECT step FROM {} WHERE run = ? AND step >= ? ORDER BY step LIMIT 1 OFFSET ?", table));
        return row.with(id, first, kRowsPerChunk).next() ? std::max(first, row.integer(0)) : INT64_MAX;
    };
    for (int64_t last = -1; last < end;) {
        const int64_t first = last + 1;
        const auto read = [&] {
            if (readRuns(id, id).empty())
                refuse("{}: run {} was deleted while it was being read.", path().string(), id);
            last = std::min({end, chunkEnd("steps", first), withProbes ? chunkEnd("probes", first) : end});
            readLog(run, first, last, withProbes);
        };
        // `use` is outside the transaction. With a rollback journal, a slow reader would hold up every writer.
        file_.database().transaction(read, "BEGIN");
        // Only a damaged index finds a step that is then not there, and it could do so for ever.
        if (run.steps.empty() && last < end) refuseDamagedStore(file_.database());
        use(run);
    }
}

std::string Store::readColumn(int64_t id, const char* column) {
    sqlite::Statement row = file_.database().prepare(fmt::format("SELECT {} FROM runs WHERE id = ?", column));
    row.with(summary(id).info.id).next();
    return row.string(0);
}

void Store::rename(int64_t id, const std::string& name) {
    if (name.size() > kMaxNameBytes) refuse("the name is past the limit of {} bytes.", kMaxNameBytes);
    if (name.find_first_of("\r\n") != std::string::npos) refuse("a name has one line. Put the rest in the run's note.");
    file_.writable().prepare("UPDATE runs SET name = ? WHERE id = ?").with(name, summary(id).info.id).next();
}

void Store::annotate(int64_t id, const std::string& note) {
    if (note.size() > kMaxNoteBytes) refuse("the note is past the limit of {} bytes.", kMaxNoteBytes);
    file_.writable().prepare("UPDATE runs SET note = ? WHERE id = ?").with(note, summary(id).info.id).next();
}

bool Store::remove(const std::vector<int64_t>& ids, bool onlyCheckpoints) {
    const RunLock runLock(path());  // The locks keep these runs from being resumed meanwhile.
    for (const int64_t id : ids) {
        if (summary(id).totals.status == RunStatus::Running || !runLock.tryLock(id))
            refuse("run {} is still going. Stop it first.", id);
    }
    const auto deleteRows = [&] {
        for (const int64_t id : ids) {
            checkpoints().remove(id);
            if (!onlyCheckpoints) file_.database().prepare("DELETE FROM runs WHERE id = ?").with(id).next();
        }
    };
    bool areDeleted = false;
    const auto work = [&] {
        sqlite::Database& database = file_.writable();
        file_.tryFlushWal();
        if (!areDeleted) database.transaction(deleteRows);
        areDeleted = true;
        file_.shrink();
    };
    // Every attempt has a journal on a disk, since a crash without one would damage the other runs.
    if (fitsOnDisk(work) || (runLock.releaseSpace() && fitsOnDisk(work))) return true;
    const std::optional<Path> folder = spareJournalFolder(path());
    if (folder && fitsOnDisk([&] { file_.withJournalIn(*folder, work); })) return true;
    if (areDeleted) return false;
    throw sqlite::DiskFull(
        fmt::format("{}: the disk is full, and no other has room for the journal that keeps the other runs safe. "
                    "Nothing was deleted. Free a megabyte, or set TMPDIR to a folder on another disk.",
                    path().string()));
}

void Store::copyTo(const Path& copy) {
    if (std::error_code ignored; std::filesystem::exists(copy, ignored))
        refuse("{}: there is such a file already. Name a new one.", copy.string());
    OutputFile(copy, FileKind::Store, {path()}).writeWith([&](const Path& temporary) {
        file_.database().prepare("VACUUM INTO ?").with(temporary.string()).next();
    });
}

}  // namespace mantissa
