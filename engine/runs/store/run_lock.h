#pragma once

#include "engine/io/disk.h"

namespace mantissa {

/// Marks the runs that a process is training. Run N is an fcntl() lock on byte N of the file `STORE-live`. Unlike a
/// stored process id, a lock ends with its process however that ends, and is not copied with the store.
class RunLock {
public:
    /// Opens the lock file, and locks no run yet. Throws InputError, for example if the store is read-only.
    explicit RunLock(const Path& store);
    RunLock(const RunLock&) = delete;
    RunLock& operator=(const RunLock&) = delete;
    ~RunLock();

    /// Locks the run until this object is destroyed. Returns false if another RunLock holds it.
    bool tryLock(int64_t run) const;

    /// Sets a few megabytes aside in the lock file, unless the disk is nearly full. Deleting a run takes some space
    /// before it frees any.
    void reserveSpace() const;
    /// Gives the reserved space back to the disk. Returns false if none was reserved.
    bool releaseSpace() const;

    static bool isLocked(const Path& store, int64_t run);

private:
    int file_;
};

}  // namespace mantissa
