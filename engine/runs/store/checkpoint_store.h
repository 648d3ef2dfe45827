#pragma once

#include "engine/runs/store/store_file.h"
#include "engine/training/records.h"

namespace mantissa {

/// A checkpoint as the store keeps it, for deserializeCheckpoint(): JSON, and the bytes of the tensors that it lists.
struct StoredCheckpoint {
    std::string metadata, tensors;
    std::shared_ptr<OpenFile> file{};  // It holds the tensors instead if they are large.
};

/// The saved state of runs: each run's latest Checkpoint, in the tables `backups` and `backup_bytes`, and its
/// OverflowSnapshots, in `checkpoints` and `checkpoint_tensors`. Get one from Store::checkpoints().
class CheckpointStore {
public:
    explicit CheckpointStore(StoreFile& file) : file_(file) {}

    /// Returns an empty checkpoint if the run has none. Throws InputError if it is damaged.
    StoredCheckpoint load(int64_t run);
    /// Drops what these runs recorded after their checkpoints, and marks them as running again.
    void rewind(const std::vector<int64_t>& runs);

    OverflowSnapshot loadOverflowSnapshot(int64_t run, int64_t step);
    /// Returns the step of each overflow snapshot, by the layer that overflowed.
    std::multimap<std::string, int64_t> overflowSnapshotSteps(int64_t run);

    // Call the rest inside a transaction.

    /// Replaces the run's checkpoint.
    void save(int64_t run, const Checkpoint& checkpoint);
    void save(int64_t run, const OverflowSnapshot& snapshot);
    /// Gives a new run its parent's checkpoint, and the parent's log up to that checkpoint.
    void fork(int64_t parent, int64_t run);
    /// Deletes the run's checkpoint and its overflow snapshots.
    void remove(int64_t run);

private:
    void truncateLogAtCheckpoint(int64_t run);
    Weights loadSnapshotTensors(int64_t run, int64_t step, bool ofTwin);

    StoreFile& file_;
};

/// For a migration: changes the metadata of each checkpoint that has `before`, with its checksum. One whose checksum
/// was wrong stays wrong.
void replaceCheckpointMetadata(sqlite::Database& database, const std::string& before, const std::string& after);

}  // namespace mantissa
