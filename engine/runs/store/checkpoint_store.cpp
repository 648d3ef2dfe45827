#include "engine/runs/store/checkpoint_store.h"

#include <zlib.h>

#include "engine/ops/open_file.h"
#include "engine/runs/store/record_tables.h"
#include "engine/runs/store/schema.h"
#include "engine/runs/store/serialization.h"

namespace mantissa {
namespace {

/// Continues a CRC-32. SQLite notices damage to its own structure, but not to the bytes that it holds.
int64_t updateCrc32(std::span<const std::byte> bytes, int64_t soFar = 0) {
    return bytes.empty()
               ? soFar
               : static_cast<int64_t>(crc32_z(soFar, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

Array::Values readArrayValues(const sqlite::Statement& row, int column, const std::string& dtype) {
    if (dtype == kArrayDtypes[0]) return row.numbers<float>(column);
    if (dtype == kArrayDtypes[1]) return row.numbers<double>(column);
    if (dtype == kArrayDtypes[2]) return row.numbers<int32_t>(column);
    return row.numbers<uint8_t>(column);
}

}  // namespace

void CheckpointStore::save(int64_t run, const Checkpoint& checkpoint) {
    sqlite::Database& database = file_.database();
    constexpr size_t kMaxBytesPerRow = size_t{4} << 20U;
    const auto [metadata, tensors] = serializeCheckpoint(checkpoint);
    int64_t checksum = updateCrc32(std::as_bytes(std::span(metadata))), index = 0;
    database.prepare("DELETE FROM backup_bytes WHERE run = ?").with(run).next();
    sqlite::Statement addBytes = database.prepare("INSERT INTO backup_bytes VALUES (?,?,?)");
    for (const Array::Values* const tensor : tensors) {
        forEachPartAsBytes(*tensor, [&](std::span<const std::byte> part) {
            checksum = updateCrc32(part, checksum);
            for (size_t done = 0; done < part.size(); done += kMaxBytesPerRow)
                addBytes.with(run, index++, part.subspan(done, std::min(kMaxBytesPerRow, part.size() - done))).next();
        });
    }
    database
        .prepare(
            "INSERT OR REPLACE INTO backups VALUES (?1, ?2, ?3, (SELECT count(*) FROM events WHERE run = ?1 AND"
            " step = ?2), (SELECT count(*) FROM validations WHERE run = ?1 AND step = ?2), ?4, ?5)")
        .with(run, checkpoint.step(), kRunStatuses.of(checkpoint.progress.totals.status), checksum, metadata)
        .next();
    // Without this, a kill before the next transaction would leave a run that has ended looking as if it had not.
    if (!checkpoint.progress.active()) RecordTables(database, run).add(checkpoint.progress.totals);
}

StoredCheckpoint CheckpointStore::load(int64_t run) {
    sqlite::Database& database = file_.database();
    StoredCheckpoint checkpoint;
    const auto read = [&] {
        sqlite::Statement row = database.prepare("SELECT checksum, facts FROM backups WHERE run = ?");
        if (!row.with(run).next()) return;
        const int64_t checksum = row.integer(0);
        checkpoint.metadata = row.string(1);
        row = database.prepare("SELECT bytes FROM backup_bytes WHERE run = ? ORDER BY place");
        int64_t actual = updateCrc32(std::as_bytes(std::span(checkpoint.metadata)));
        for (row.with(run); row.next();) {
            const std::string bytes = row.string(0);
            actual = updateCrc32(std::as_bytes(std::span(bytes)), actual);
            checkpoint.tensors += bytes;
            if (!checkpoint.file && checkpoint.tensors.size() > kMaxBytesInMemory)
                checkpoint.file = std::make_shared<OpenFile>();
            if (checkpoint.file)
                checkpoint.file->append(std::as_bytes(std::span<const char>(std::exchange(checkpoint.tensors, {}))));
        }
        if (actual != checksum)
            refuse("{}: the backup of run {} is damaged: its checksum is wrong.", file_.path().string(), run);
    };
    database.transaction(read, "BEGIN");
    return checkpoint;
}

void CheckpointStore::truncateLogAtCheckpoint(int64_t run) {
    sqlite::Database& database = file_.database();
    sqlite::Statement checkpoint =
        database.prepare("SELECT step, events_at_step, metrics_at_step FROM backups WHERE run = ?");
    checkpoint.with(run).next();  // If the run has no checkpoint, all three columns read as 0.
    const int64_t step = checkpoint.integer(0);
    for (const char* table : {"steps", "validations", "events", "probes", "checkpoints", "checkpoint_tensors"})
        database.prepare(fmt::format("DELETE FROM {} WHERE run = ? AND step > ?", table)).with(run, step).next();
    for (const auto& [table, kept] :
         {std::pair{"events", checkpoint.integer(1)}, {"validations", checkpoint.integer(2)}}) {
        database
            .prepare(fmt::format("DELETE FROM {} WHERE rowid IN (SELECT rowid FROM {} WHERE run = ? AND step = ? ORDER "
                                 "BY rowid LIMIT -1 OFFSET ?)",
                                 table, table))
            .with(run, step, kept)
            .next();
    }
    database
        .prepare(
            "UPDATE runs SET status = 'running', reason = '', evidence = '', safety = '', verdict = '', steps = ?2,"
            " skipped_steps = (SELECT count(*) FROM steps WHERE run = ?1 AND skipped) WHERE id = ?1")
        .with(run, step)
        .next();
    database.prepare("UPDATE backups SET status = 'running' WHERE run = ?").with(run).next();
}

void CheckpointStore::rewind(const std::vector<int64_t>& runs) {
    file_.writable().transaction([&] {
        for (const int64_t run : runs) truncateLogAtCheckpoint(run);
    });
}

void CheckpointStore::fork(int64_t parent, int64_t run) {
    sqlite::Database& database = file_.database();
    for (const char* table : {"steps", "validations", "events", "probes", "backups", "backup_bytes"}) {
        sqlite::Statement column = database.prepare("SELECT name FROM pragma_table_info(?) WHERE name != 'run'");
        std::string columns;
        for (column.with(std::string(table)); column.next();) columns += ", \"" + column.string(0) + '"';
        database.prepare(fmt::format("INSERT INTO {} SELECT ?{} FROM {} WHERE run = ?", table, columns, table))
            .with(run, parent)
            .next();
    }
    truncateLogAtCheckpoint(run);
}

void CheckpointStore::remove(int64_t run) {
    for (const char* table : {"backups", "backup_bytes", "checkpoints", "checkpoint_tensors"})
        file_.database().prepare(fmt::format("DELETE FROM {} WHERE run = ?", table)).with(run).next();
}

void CheckpointStore::save(int64_t run, const OverflowSnapshot& snapshot) {
    sqlite::Database& database = file_.database();
    sqlite::Statement addTensor = database.prepare("INSERT INTO checkpoint_tensors VALUES (?,?,?,?,?,?,?)");
    const auto addTrainer = [&](const TrainerSnapshot& trainer, bool ofTwin) {
        database.prepare("INSERT INTO checkpoints VALUES (?,?,?,?,?,?,?,?,?,?,?)")
            .with(run, snapshot.step, ofTwin, snapshot.layer, toJson(snapshot.policies), snapshot.learningRate,
                  snapshot.twinLoss, trainer.scaler.scale, trainer.scaler.goodSteps, trainer.scaler.consecutiveSkips,
                  trainer.goodSteps)
            .next();
        for (const auto& [name, array] : trainer.state) {
            const std::string dtype = kArrayDtypes.at(static_cast<size_t>(heldTypeOf(array.values)));
            visitValues(
                [&, &key = name, &shape = array.shape](const auto& values) {
                    addTensor.with(run, snapshot.step, ofTwin, key, sqlite::blob(shape), dtype, sqlite::blob(values))
                        .next();
                },
                array.values);
        }
    };
    addTrainer(snapshot.trainer, false);
    if (snapshot.twin) addTrainer(*snapshot.twin, true);
}

std::multimap<std::string, int64_t> CheckpointStore::overflowSnapshotSteps(int64_t run) {
    sqlite::Database& database = file_.database();
    sqlite::Statement row = database.prepare("SELECT layer, step FROM checkpoints WHERE run = ? AND NOT of_twin");
    std::multimap<std::string, int64_t> steps;
    for (row.with(run); row.next();) steps.emplace(row.string(0), row.integer(1));
    return steps;
}

Weights CheckpointStore::loadSnapshotTensors(int64_t run, int64_t step, bool ofTwin) {
    sqlite::Database& database = file_.database();
    sqlite::Statement row = database.prepare(
        "SELECT name, shape, dtype, elements FROM checkpoint_tensors WHERE run = ? AND step = ? AND of_twin = ?");
    Weights state;
    size_t bytes = 0;
    std::shared_ptr<OpenFile> spilled;
    for (row.with(run, step, ofTwin); row.next();) {
        Array& array = state[row.string(0)] = {row.numbers<int64_t>(1), readArrayValues(row, 3, row.string(2))};
        within(file_.path().string(), [&] { requireWithinLimits(array.shape); });
        if (array.size() != visitValues([](const auto& values) { return std::ssize(values); }, array.values))
            refuseDamagedStore(database);
        bytes += heldBytesOf(array.values);
        if (bytes <= kMaxBytesInMemory || heldTypeOf(array.values) == ElementType::Int32) continue;
        if (!spilled) spilled = std::make_shared<OpenFile>();
        array.values = appendTo(spilled, array.values);
    }
    return state;
}

OverflowSnapshot CheckpointStore::loadOverflowSnapshot(int64_t run, int64_t step) {
    sqlite::Database& database = file_.database();
    sqlite::Statement row = database.prepare(
        "SELECT layer, policies, learning_rate, twin_loss, loss_scale, scale_good_steps, skips_in_a_row, good_steps"
        " FROM checkpoints WHERE run = ? AND step = ? ORDER BY of_twin");
    const auto trainer = [&](bool ofTwin) {
        return TrainerSnapshot{
            loadSnapshotTensors(run, step, ofTwin), {row.real(4), row.integer(5), row.integer(6)}, row.integer(7)};
    };
    if (!row.with(run, step).next())
        refuse("{}: run {} has no checkpoint at step {}.", file_.path().string(), run, step);
    OverflowSnapshot snapshot{
        step,         row.string(0), policiesFromJson(row.string(1)), row.optionalReal(2), trainer(false),
        std::nullopt, row.real(3)};
    if (row.next()) snapshot.twin = trainer(true);
    return snapshot;
}

void replaceCheckpointMetadata(sqlite::Database& database, const std::string& before, const std::string& after) {
    std::map<int64_t, int64_t> checksums;  // By run.
    sqlite::Statement row = database.prepare("SELECT run, checksum FROM backups WHERE facts = ?");
    for (row.with(before); row.next();) checksums[row.integer(0)] = row.integer(1);
    for (const auto& [run, stored] : checksums) {
        int64_t old = updateCrc32(std::as_bytes(std::span(before))), now = updateCrc32(std::as_bytes(std::span(after)));
        row = database.prepare("SELECT bytes FROM backup_bytes WHERE run = ? ORDER BY place");
        for (row.with(run); row.next();) {
            const std::string bytes = row.string(0);
            old = updateCrc32(std::as_bytes(std::span(bytes)), old);
            now = updateCrc32(std::as_bytes(std::span(bytes)), now);
        }
        if (old == stored)
            database.prepare("UPDATE backups SET facts = ?, checksum = ? WHERE run = ?").with(after, now, run).next();
    }
}

}  // namespace mantissa
