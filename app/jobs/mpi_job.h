#pragma once

#include <memory>
#include <stdexcept>

#include "engine/distributed/process_group.h"

namespace mantissa {

/// This process's part in a job that mpirun started. Until training starts, one worker's refusal is every worker's.
class MpiJob {
public:
    /// Thrown on every worker, with the first reason that any of them gave.
    struct Refused : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    /// Null unless mpirun has started this process and others. Throws InputError.
    static std::unique_ptr<MpiJob> join();

    ProcessGroup& workers() { return *workers_; }
    bool isFirst() const { return workers_->rank() == 0; }

    /// What the first worker gives. Throws Refused.
    std::string fromFirst(std::string_view own) { return std::move(gather(own).front()); }
    /// `digest` stands for what this worker is about to train. Throws Refused, also if they differ.
    void start(const std::string& digest);
    bool hasStarted() const { return started_; }
    /// In place of this worker's next call. Throws Refused.
    void giveUp(const std::string& reason) { gather(reason, true); }

private:
    std::vector<std::string> gather(std::string_view own, bool givesUp = false);

    std::unique_ptr<ProcessGroup> workers_;
    bool started_ = false;
};

}  // namespace mantissa
