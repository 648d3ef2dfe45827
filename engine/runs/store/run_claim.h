#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Says which runs a process is training, by a lock on a byte of a file beside the store. Unlike a process's number, a
/// lock ends with its process however that ends, and is not copied with the store.
class RunClaim {
public:
    /// Throws InputError, as for a store that is read-only.
    explicit RunClaim(const Path& store);
    RunClaim(const RunClaim&) = delete;
    RunClaim& operator=(const RunClaim&) = delete;
    ~RunClaim();

    /// False if another claim has the run.
    bool take(int64_t run) const;

    /// Sets a few megabytes aside in the lock file, unless the disk is nearly full. Deleting a run takes some space
    /// before it frees any.
    void reserveSpace() const;
    /// False if none was set aside.
    bool releaseSpace() const;

    static bool isTaken(const Path& store, int64_t run);

private:
    int file_;
};

}  // namespace mantissa
