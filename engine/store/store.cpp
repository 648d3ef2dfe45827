#include "engine/store/store.h"

#include <unistd.h>

#include <QDateTime>
#include <QFile>
#include <QStandardPaths>
#include <QSysInfo>
#include <charconv>
#include <csignal>
#include <thread>

#include "engine/support/overloaded.h"

namespace mantissa {
namespace {

constexpr int64_t kApplicationId = 0x4D61'6E74;  // "Mant"

/// Each takes a store from one version to the next, starting from an empty database.
constexpr std::array<const char*, kStoreVersion> kUpgrades{R"(
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, experiment INTEGER, started TEXT NOT NULL, title TEXT NOT NULL,
    variant TEXT NOT NULL, policy TEXT NOT NULL, backend TEXT NOT NULL, arithmetic TEXT NOT NULL,
    scaling TEXT NOT NULL, has_twin INTEGER NOT NULL, planned_steps INTEGER NOT NULL, steps_per_epoch INTEGER NOT NULL,
    batch_size INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'running', steps INTEGER NOT NULL DEFAULT 0,
    skipped_steps INTEGER NOT NULL DEFAULT 0, step_ms REAL, reason TEXT NOT NULL DEFAULT '',
    host TEXT NOT NULL, process INTEGER NOT NULL, machine TEXT NOT NULL, project TEXT NOT NULL);
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, loss REAL NOT NULL,
    loss_scale REAL NOT NULL, learning_rate REAL NOT NULL, skipped INTEGER NOT NULL, twin_loss REAL, divergence REAL,
    ms REAL NOT NULL, PRIMARY KEY (run, step)) WITHOUT ROWID;
CREATE TABLE validations (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, metric TEXT NOT NULL,
    value REAL NOT NULL, twin_value REAL);
CREATE INDEX validations_by_run ON validations (run, step);
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, layer TEXT NOT NULL,
    pass TEXT NOT NULL, message TEXT NOT NULL);
CREATE INDEX events_by_run ON events (run, step);
)",
                                                           "ALTER TABLE steps ADD COLUMN lost_updates REAL;", R"(
ALTER TABLE runs ADD COLUMN memory REAL;
ALTER TABLE runs ADD COLUMN twin_memory REAL;
ALTER TABLE runs ADD COLUMN fingerprint TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN parent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN own_ms REAL;
ALTER TABLE runs ADD COLUMN twin_ms REAL;
ALTER TABLE runs ADD COLUMN probe_share REAL;
ALTER TABLE events ADD COLUMN kind TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN tensor TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN value REAL;
ALTER TABLE events ADD COLUMN format TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN data_row INTEGER;
CREATE TABLE probes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, place INTEGER NOT NULL,
    layer TEXT NOT NULL, policy TEXT NOT NULL, loss_scale REAL NOT NULL, divergence REAL, output_error REAL,
    gradient_error REAL, gradient_cosine REAL, gradient_norm REAL, lost_updates REAL, largest_output REAL,
    largest_gradient REAL, largest_update REAL, outputs TEXT NOT NULL, gradients TEXT NOT NULL, updates TEXT NOT NULL,
    PRIMARY KEY (run, step, place)) WITHOUT ROWID;
CREATE TABLE answers (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, are_classes INTEGER NOT NULL, examples TEXT NOT NULL,
    classes TEXT NOT NULL, targets BLOB, own BLOB, twin BLOB);
CREATE TABLE checkpoints (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, of_twin INTEGER NOT NULL,
    layer TEXT NOT NULL, policies TEXT NOT NULL, learning_rate REAL, twin_loss REAL NOT NULL, loss_scale REAL NOT NULL,
    scale_good_steps INTEGER NOT NULL, skips_in_a_row INTEGER NOT NULL, good_steps INTEGER NOT NULL,
    PRIMARY KEY (run, step, of_twin));
CREATE TABLE checkpoint_tensors (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, of_twin INTEGER NOT NULL,
    name TEXT NOT NULL, shape BLOB, dtype TEXT NOT NULL, elements BLOB, PRIMARY KEY (run, step, of_twin, name));
)"};

Path prepared(const Path& path, Store::Access access) {
    within(path.string(), [&] {
        if (access == Store::Access::Existing) return requireReadableFile(path);
        std::error_code ignored;
        std::filesystem::create_directories(path.parent_path(), ignored);
        requireWritableFile(path);
    });
    return path;
}

std::string hostName() {
    return QSysInfo::machineHostName().toStdString();
}

/// A process that is killed cannot say so itself.
bool hasDied(const std::string& host, int64_t process) {
    return host == hostName() && kill(static_cast<pid_t>(process), 0) != 0 && errno == ESRCH;
}

/// Changing the journal fails at once, without waiting, while another process is opening the same new store.
void useWriteAheadLog(sqlite::Database& database) {
    for (int attemptsLeft = 100;; --attemptsLeft) {
        try {
            return database.execute("PRAGMA journal_mode = WAL");
        } catch (const InputError&) {
            if (attemptsLeft == 0) throw;
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
    }
}

}  // namespace

Store::Store(const Path& path, Access access) : database_(prepared(path, access), access == Access::CreateIfMissing) {
    int64_t found = 0;
    database_.transaction([&] { found = version(access); }, "BEGIN");
    const auto upgrade = [&] {
        // Another process may have got here first.
        for (int64_t from = version(access); from < kStoreVersion; ++from) database_.execute(kUpgrades.at(from));
        database_.execute(
            text("PRAGMA application_id = ", kApplicationId, "; PRAGMA user_version = ", kStoreVersion).c_str());
    };
    if (found < kStoreVersion) database_.transaction(upgrade, "BEGIN IMMEDIATE");
    if (access == Access::CreateIfMissing) useWriteAheadLog(database_);
    database_.execute("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON");
}

int64_t Store::version(Access access) {
    const std::string name = database_.path().string();
    if (database_.queryInteger("PRAGMA application_id") == kApplicationId) {
        const int64_t version = database_.queryInteger("PRAGMA user_version");
        if (version < 1) refuseAsDamaged();
        if (version <= kStoreVersion) return version;
        refuse(name, ": it was made by a newer Mantissa, in format ", version, ". This one reads up to ", kStoreVersion,
               ".");
    }
    if (access == Access::Existing || database_.queryInteger("SELECT count(*) FROM sqlite_master") > 0) {
        refuse(name, ": this database is not a Mantissa store. Name another file with --store.");
    }
    return 0;
}

void Store::refuseAsDamaged() const {
    refuse(database_.path().string(), ": the store is damaged. Name another file with --store.");
}

Path Store::defaultPath() {
    if (const QByteArray named = qgetenv("MANTISSA_STORE"); !named.isEmpty()) return named.toStdString();
    const QString folder = QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation);
    return Path(QFile::encodeName(folder).toStdString()) / "mantissa" / "runs.sqlite";
}

void Store::begin(RunInfo& info, const std::string& project, const std::string& machine) {
    info.started = QDateTime::currentDateTimeUtc().toString(Qt::ISODate).toStdString();
    database_
        .prepare(
            "INSERT INTO runs (started, title, variant, policy, backend, arithmetic, scaling, has_twin, planned_steps,"
            " steps_per_epoch, batch_size, host, process, machine, project, memory, twin_memory, fingerprint, parent)"
            " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")
        .with(info.started, info.title, info.variant, info.policy, info.backend, info.arithmetic,
              kLossScaleModes.of(info.scaling), info.hasTwin, info.plannedSteps, info.stepsPerEpoch, info.batchSize,
              hostName(), int64_t{getpid()}, machine, project, info.memory, info.twinMemory, info.fingerprint,
              info.parent)
        .next();
    info.id = database_.lastRowId();
    if (info.experiment == 0) info.experiment = info.id;
    database_.prepare("UPDATE runs SET experiment = ? WHERE id = ?").with(info.experiment, info.id).next();
}

void Store::add(int64_t id, const EventRecord& event) {
    const Finding finding = event.finding.value_or(Finding{});
    database_.prepare("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?)")
        .with(id, event.step, event.layer, event.pass, event.message, event.finding ? kTroubles.of(finding.kind) : "",
              finding.tensor, finding.value, finding.format ? finding.format->name() : "", finding.row)
        .next();
    if (!event.arithmetic.empty())
        database_.prepare("UPDATE runs SET arithmetic = ? WHERE id = ?").with(event.arithmetic, id).next();
}

std::vector<EventRecord> Store::readEvents(int64_t id) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, layer, pass, message, kind, tensor, value, format, data_row FROM events WHERE run = ? ORDER BY "
        "step, rowid");
    std::vector<EventRecord> events;
    for (row.with(id); row.next();) {
        EventRecord& event =
            events.emplace_back(EventRecord{row.integer(0), row.string(1), row.string(2), row.string(3)});
        const std::optional<Trouble> kind = kTroubles.find(row.string(4));
        if (!kind) continue;
        event.finding = {*kind, row.string(5), row.optionalReal(6),
                         row.string(7).empty() ? std::nullopt : std::optional(Format::parse(row.string(7))),
                         row.isNull(8) ? std::nullopt : std::optional(row.integer(8))};
    }
    return events;
}

void Store::append(const std::vector<int64_t>& ids, const std::vector<Record>& records) {
    sqlite::Statement addStep = database_.prepare("INSERT INTO steps VALUES (?,?,?,?,?,?,?,?,?,?)");
    sqlite::Statement addMetric = database_.prepare("INSERT INTO validations VALUES (?,?,?,?,?)");
    sqlite::Statement end = database_.prepare(
        "UPDATE runs SET status = ?, step_ms = ?, reason = ?, own_ms = ?, twin_ms = ?, probe_share = ? WHERE id = ?");
    sqlite::Statement count =
        database_.prepare("UPDATE runs SET steps = steps + ?, skipped_steps = skipped_steps + ? WHERE id = ?");
    database_.transaction([&] {
        std::map<int64_t, EndRecord> added;
        for (const Record& record : records) {
            const int64_t id = ids.at(record.variant);
            std::visit(Overloaded{
                           [&](const StepRecord& r) {
                               addStep
                                   .with(id, r.step, r.loss, r.lossScale, r.learningRate, r.skipped, r.twinLoss,
                                         r.divergence, r.milliseconds, r.lostUpdates)
                                   .next();
                               ++added[id].steps;
                               added[id].skippedSteps += r.skipped ? 1 : 0;
                           },
                           [&](const ValidationRecord& r) {
                               for (const Metric& m : r.metrics)
                                   addMetric.with(id, r.step, m.name, m.value, m.twin).next();
                           },
                           [&](const EventRecord& r) { add(id, r); },
                           [&](const ProbeRecord& r) { add(id, r); },
                           [&](const AnswersRecord& r) { add(id, r); },
                           [&](const std::shared_ptr<const Checkpoint>& r) { add(id, *r); },
                           [&](const EndRecord& r) {
                               end.with(kRunStatuses.of(r.status), r.stepMilliseconds, r.reason, r.ownMilliseconds,
                                        r.twinMilliseconds, r.probeShare, id)
                                   .next();
                           },
                       },
                       record.body);
        }
        for (const auto& [id, tally] : added) count.with(tally.steps, tally.skippedSteps, id).next();
    });
}

std::vector<RunLog> Store::readRuns(int64_t firstId, int64_t lastId) {
    sqlite::Statement row = database_.prepare(
        "SELECT id, started, title, variant, policy, backend, arithmetic, scaling, has_twin, planned_steps, "
        "steps_per_epoch,"
        " batch_size, status, steps, skipped_steps, step_ms, reason, host, process, experiment,"
        " memory, twin_memory, fingerprint, parent, own_ms, twin_ms, probe_share FROM runs WHERE id BETWEEN ? AND ? "
        "ORDER "
        "BY id");
    std::vector<RunLog> runs;
    for (row.with(firstId, lastId); row.next();) {
        RunLog& run = runs.emplace_back(RunLog{
            {row.integer(0), row.integer(19), row.string(1), row.string(2), row.string(3), row.string(4), row.string(5),
             row.string(6), kLossScaleModes.parse(row.string(7)), row.integer(8) != 0, row.integer(9), row.integer(10),
             row.integer(11), row.optionalReal(20), row.optionalReal(21), row.string(22), row.integer(23)},
            {kRunStatuses.parse(row.string(12)), row.integer(13), row.integer(14), row.real(15), row.string(16),
             row.optionalReal(24), row.optionalReal(25), row.optionalReal(26)}});
        if (run.tally.status == RunStatus::Running && hasDied(row.string(17), row.integer(18)))
            run.tally.status = RunStatus::Interrupted;
    }
    return runs;
}

std::vector<ValidationRecord> Store::readValidations(int64_t id, bool onlyLast) {
    sqlite::Statement row = database_.prepare(
        "SELECT step, metric, value, twin_value FROM validations WHERE run = ?1"
        " AND step >= ?2 * (SELECT max(step) FROM validations WHERE run = ?1) ORDER BY step, rowid");
    std::vector<ValidationRecord> validations;
    for (row.with(id, onlyLast); row.next();) {
        if (validations.empty() || validations.back().step != row.integer(0)) validations.push_back({row.integer(0)});
        validations.back().metrics.push_back({row.string(1), row.real(2), row.optionalReal(3)});
    }
    return validations;
}

std::vector<RunLog> Store::list() {
    std::vector<RunLog> runs = readRuns(0, INT64_MAX);
    for (RunLog& run : runs) run.validations = readValidations(run.info.id, true);
    return runs;
}

int64_t Store::find(const std::string& reference) {
    const int64_t last = database_.queryInteger("SELECT max(id) FROM runs");
    if (last == 0) refuse(database_.path().string(), ": the store has no runs yet.");
    if (reference == "last") return last;
    int64_t id = 0;
    const char* const end = reference.data() + reference.size();
    if (std::from_chars(reference.data(), end, id).ptr == end && !readRuns(id, id).empty()) return id;
    refuse(database_.path().string(), ": there is no run '", reference,
           "'. Give an id from `mantissa runs`, or 'last'.");
}

RunLog Store::load(int64_t id) {
    RunLog run;
    const auto read = [&] {
        run = readRuns(find(text(id)), id).front();
        run.validations = readValidations(id, false);
        sqlite::Statement step = database_.prepare(
            "SELECT step, loss, loss_scale, learning_rate, skipped, twin_loss, divergence, ms, lost_updates FROM steps"
            " WHERE run = ? ORDER BY step");
        for (step.with(id); step.next();) {
            run.steps.push_back({step.integer(0), step.real(1), step.real(2), step.real(3), step.integer(4) != 0,
                                 step.optionalReal(5), step.optionalReal(6), step.real(7), step.optionalReal(8)});
        }
        run.events = readEvents(id);
        readInsight(run);
    };
    database_.transaction(read, "BEGIN");  // The run may still be growing.
    return run;
}

std::string Store::projectOf(int64_t id) {
    sqlite::Statement row = database_.prepare("SELECT project FROM runs WHERE id = ?");
    row.with(find(text(id))).next();
    return row.string(0);
}

}  // namespace mantissa
