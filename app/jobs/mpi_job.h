#pragma once

#include <memory>
#include <stdexcept>

#include "engine/distributed/process_group.h"

namespace mantissa {

/// This process's membership of a job that mpirun started. Until training starts, an input error on one rank is passed
/// to all ranks, so that none is left waiting in a collective call.
class MpiJob {
public:
    /// Thrown on every rank, with the message of the lowest rank that had an error.
    struct StartupError : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    /// Returns null unless mpirun started this process as one of several. Throws InputError.
    static std::unique_ptr<MpiJob> join();

    ProcessGroup& workers() { return *workers_; }
    bool isFirst() const { return workers_->rank() == 0; }

    /// Returns rank 0's value on every rank, like MPI_Bcast. Throws StartupError.
    std::string fromFirst(std::string_view value) { return std::move(gather(value).front()); }
    /// Ends the start-up phase. `digest` identifies what this rank is about to train. Throws StartupError if another
    /// rank has failed, or if the ranks' digests or back ends differ.
    void start(const std::string& digest, const std::string& backend);
    bool hasStarted() const { return started_; }
    /// Passes an error to all ranks, in place of this rank's next collective call. Always throws StartupError.
    void failStartup(const std::string& reason) { gather(reason, true); }

private:
    std::vector<std::string> gather(std::string_view value, bool failed = false);

    std::unique_ptr<ProcessGroup> workers_;
    bool started_ = false;
};

}  // namespace mantissa
