// Each run's latest backup, and the place in its log that goes with it.

#include <zlib.h>

#include "engine/runs/store/packing.h"
#include "engine/runs/store/store.h"

namespace mantissa {
namespace {

/// SQLite notices damage to its own structure, but not to what it holds.
int64_t checksumOf(std::span<const std::byte> bytes, int64_t soFar = 0) {
    return bytes.empty()
               ? soFar
               : static_cast<int64_t>(crc32_z(soFar, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

void Store::add(int64_t id, const Checkpoint& checkpoint) {
    constexpr size_t kMostInARow = size_t{4} << 20U;
    const auto [facts, tensors] = pack(checkpoint);
    int64_t checksum = checksumOf(std::as_bytes(std::span(facts))), place = 0;
    database_.prepare("DELETE FROM backup_bytes WHERE run = ?").with(id).next();
    sqlite::Statement addBytes = database_.prepare("INSERT INTO backup_bytes VALUES (?,?,?)");
    for (const std::span<const std::byte> tensor : tensors) {
        checksum = checksumOf(tensor, checksum);
        for (size_t done = 0; done < tensor.size(); done += kMostInARow)
            addBytes.with(id, place++, tensor.subspan(done, std::min(kMostInARow, tensor.size() - done))).next();
    }
    database_
        .prepare(
            "INSERT OR REPLACE INTO backups VALUES (?1, ?2, ?3, (SELECT count(*) FROM events WHERE run = ?1 AND"
            " step = ?2), (SELECT count(*) FROM validations WHERE run = ?1 AND step = ?2), ?4, ?5)")
        .with(id, checkpoint.step(), kRunStatuses.of(checkpoint.progress.tally.status), checksum, facts)
        .next();
    // Or a kill before the next transaction would leave a run that has ended looking as if it had not.
    if (!checkpoint.progress.active()) add(id, checkpoint.progress.tally);
}

StoredCheckpoint Store::checkpointOf(int64_t id) {
    StoredCheckpoint checkpoint;
    const auto read = [&] {
        sqlite::Statement row = database_.prepare("SELECT checksum, facts FROM backups WHERE run = ?");
        if (!row.with(id).next()) return;
        const int64_t checksum = row.integer(0);
        checkpoint.facts = row.string(1);
        row = database_.prepare("SELECT bytes FROM backup_bytes WHERE run = ? ORDER BY place");
        for (row.with(id); row.next();) checkpoint.tensors += row.string(0);
        if (checksumOf(std::as_bytes(std::span(checkpoint.tensors)),
                       checksumOf(std::as_bytes(std::span(checkpoint.facts)))) != checksum)
            refuse("{}: the backup of run {} is damaged: its checksum is wrong.", path().string(), id);
    };
    database_.transaction(read, "BEGIN");
    return checkpoint;
}

void Store::cutAtCheckpoint(int64_t id) {
    sqlite::Statement checkpoint =
        database_.prepare("SELECT step, events_at_step, metrics_at_step FROM backups WHERE run = ?");
    checkpoint.with(id).next();  // Without one, all three read as 0.
    const int64_t step = checkpoint.integer(0);
    for (const char* table : {"steps", "validations", "events", "probes", "checkpoints", "checkpoint_tensors"})
        database_.prepare(fmt::format("DELETE FROM {} WHERE run = ? AND step > ?", table)).with(id, step).next();
    for (const auto& [table, kept] :
         {std::pair{"events", checkpoint.integer(1)}, {"validations", checkpoint.integer(2)}}) {
        database_
            .prepare(fmt::format("DELETE FROM {} WHERE rowid IN (SELECT rowid FROM {} WHERE run = ? AND step = ? ORDER "
                                 "BY rowid LIMIT -1 OFFSET ?)",
                                 table, table))
            .with(id, step, kept)
            .next();
    }
    database_
        .prepare(
            "UPDATE runs SET status = 'running', reason = '', steps = ?2,"
            " skipped_steps = (SELECT count(*) FROM steps WHERE run = ?1 AND skipped) WHERE id = ?1")
        .with(id, step)
        .next();
    database_.prepare("UPDATE backups SET status = 'running' WHERE run = ?").with(id).next();
}

void Store::rewind(const std::vector<int64_t>& ids) {
    prepareToWrite();
    database_.transaction([&] {
        for (const int64_t id : ids) cutAtCheckpoint(id);
    });
}

void Store::copyHistory(int64_t parent, int64_t id, int64_t step) {
    if (summary(parent).checkpointStep != step)
        refuse("run {} has made a newer backup meanwhile. Fork it again.", parent);
    for (const char* table : {"steps", "validations", "events", "probes", "backups", "backup_bytes"}) {
        sqlite::Statement column = database_.prepare("SELECT name FROM pragma_table_info(?) WHERE name != 'run'");
        std::string columns;
        for (column.with(std::string(table)); column.next();) columns += ", \"" + column.string(0) + '"';
        database_.prepare(fmt::format("INSERT INTO {} SELECT ?{} FROM {} WHERE run = ?", table, columns, table))
            .with(id, parent)
            .next();
    }
    cutAtCheckpoint(id);
}

}  // namespace mantissa
