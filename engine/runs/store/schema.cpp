#include "engine/runs/store/schema.h"

#include "engine/runs/store/migrations.h"

namespace mantissa {
namespace {

constexpr int64_t kApplicationId = 0x4D61'6E74;  // "Mant"

/// Rows are inserted by position, so a new column goes last, where its migration puts it too.
constexpr const char* kSchema = R"(
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, experiment INTEGER, started TEXT NOT NULL, title TEXT NOT NULL,
    variant TEXT NOT NULL, policy TEXT NOT NULL, backend TEXT NOT NULL, arithmetic TEXT NOT NULL,
    scaling TEXT NOT NULL, has_twin INTEGER NOT NULL, planned_steps INTEGER NOT NULL, steps_per_epoch INTEGER NOT NULL,
    batch_size INTEGER NOT NULL, status TEXT NOT NULL DEFAULT 'running', steps INTEGER NOT NULL DEFAULT 0,
    skipped_steps INTEGER NOT NULL DEFAULT 0, step_ms REAL, reason TEXT NOT NULL DEFAULT '',
    host TEXT NOT NULL, process INTEGER NOT NULL, machine TEXT NOT NULL, project TEXT NOT NULL,
    memory REAL, twin_memory REAL, fingerprint TEXT NOT NULL DEFAULT '', parent INTEGER NOT NULL DEFAULT 0,
    own_ms REAL, twin_ms REAL, probe_share REAL, name TEXT NOT NULL DEFAULT '', note TEXT NOT NULL DEFAULT '',
    launch TEXT NOT NULL DEFAULT '', policy_json TEXT NOT NULL DEFAULT '', arithmetic_json TEXT NOT NULL DEFAULT '',
    evidence TEXT NOT NULL DEFAULT '', safety TEXT NOT NULL DEFAULT '', verdict TEXT NOT NULL DEFAULT '');
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, loss REAL NOT NULL,
    loss_scale REAL NOT NULL, learning_rate REAL NOT NULL, skipped INTEGER NOT NULL, twin_loss REAL, divergence REAL,
    ms REAL NOT NULL, lost_updates REAL, drift REAL, agreement REAL, answer_error REAL,
    PRIMARY KEY (run, step)) WITHOUT ROWID;
CREATE TABLE validations (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, metric TEXT NOT NULL,
    value REAL NOT NULL, twin_value REAL);
CREATE INDEX validations_by_run ON validations (run, step);
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, layer TEXT NOT NULL,
    pass TEXT NOT NULL, message TEXT NOT NULL, kind TEXT NOT NULL DEFAULT '', tensor TEXT NOT NULL DEFAULT '',
    value REAL, format TEXT NOT NULL DEFAULT '', data_row INTEGER, change TEXT NOT NULL DEFAULT '',
    type TEXT NOT NULL DEFAULT '', rank INTEGER);
CREATE INDEX events_by_run ON events (run, step);
CREATE TABLE probes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, place INTEGER NOT NULL,
    layer TEXT NOT NULL, policy TEXT NOT NULL, loss_scale REAL NOT NULL, divergence REAL, output_error REAL,
    gradient_error REAL, gradient_cosine REAL, gradient_norm REAL, lost_updates REAL, largest_output REAL,
    largest_gradient REAL, largest_update REAL, outputs TEXT NOT NULL, gradients TEXT NOT NULL, updates TEXT NOT NULL,
    added_error REAL, recipes TEXT NOT NULL DEFAULT '', PRIMARY KEY (run, step, place)) WITHOUT ROWID;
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
CREATE TABLE backups (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, step INTEGER NOT NULL, status TEXT NOT NULL,
    events_at_step INTEGER NOT NULL, metrics_at_step INTEGER NOT NULL, checksum INTEGER NOT NULL, facts TEXT NOT NULL);
CREATE TABLE backup_bytes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, place INTEGER NOT NULL, bytes BLOB NOT NULL,
    PRIMARY KEY (run, place));
)";

/// Does the work of readStoreVersion(), inside a transaction that the caller has begun.
int64_t storeVersion(sqlite::Database& database, bool mayBeEmpty) {
    const std::string name = database.path().string();
    if (database.queryInteger("PRAGMA application_id") != kApplicationId) {
        if (mayBeEmpty && database.queryInteger("SELECT count(*) FROM sqlite_master") == 0) return 0;
        refuse(Remedy::ChooseStore, "{}: this database is not a Mantissa store. Use another file.", name);
    }
    const int64_t version = database.queryInteger("PRAGMA user_version");
    if (version > kStoreVersion)
        refuse("{}: it was made by a newer Mantissa, in format {}. This one reads up to {}.", name, version,
               kStoreVersion);
    if (version < 1) refuseDamagedStore(database);
    if (version < kOldestStoreVersion)
        refuse(Remedy::ChooseStore, "{}: it is in format {}, from before the first release. Use another file.", name,
               version);
    return version;
}

}  // namespace

int64_t readStoreVersion(sqlite::Database& database, bool mayBeEmpty) {
    int64_t version = 0;
    database.transaction([&] { version = storeVersion(database, mayBeEmpty); }, "BEGIN");
    return version;
}

void upgradeStore(sqlite::Database& database, bool mayBeEmpty) {
    const int64_t found = readStoreVersion(database, mayBeEmpty);
    if (found == kStoreVersion) return;
    // Only a new database can be told to give free pages back without being rewritten.
    if (found == 0) database.execute("PRAGMA auto_vacuum = INCREMENTAL");
    database.transaction([&] {
        const int64_t version = storeVersion(database, mayBeEmpty);  // Another process may have got here first.
        if (version == 0) database.execute(kSchema);
        if (version == 4) migrateFromFormat4(database);
        if (version == 4 || version == 5) migrateFromFormat5(database);
        if (version >= 4 && version <= 6) migrateFromFormat6(database);
        if (version >= 4 && version <= 7) migrateFromFormat7(database);
        database.execute(
            fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kStoreVersion).c_str());
    });
}

void refuseDamagedStore(const sqlite::Database& database) {
    refuse(Remedy::ChooseStore, "{}: the store is damaged. Use another file.", database.path().string());
}

}  // namespace mantissa
