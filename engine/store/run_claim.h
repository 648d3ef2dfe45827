#pragma once

#include "engine/files/disk.h"

namespace mantissa {

/// Says which runs a process is training, by a lock on a byte of a file beside the store. Unlike a process's number, a
/// lock ends with its process however that ends, and is not copied with the store.
class RunClaim {
public:
    /// Throws InputError.
    explicit RunClaim(const Path& store);
    RunClaim(const RunClaim&) = delete;
    RunClaim& operator=(const RunClaim&) = delete;
    ~RunClaim();

    /// False if another claim has the run.
    bool take(int64_t run) const;

    static bool isTaken(const Path& store, int64_t run);

private:
    int file_;
};

}  // namespace mantissa
