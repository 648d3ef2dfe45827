#pragma once

#include <functional>

#include "engine/runs/run_log.h"
#include "engine/support/cancelled.h"
#include "engine/support/path.h"

namespace mantissa {

struct FollowRequest {
    Path log, store;
    std::string job{};  // The id of the only job to read, if it is not empty.
    /// Whether more may yet be written. The last job is followed until it has ended or this returns false.
    std::function<bool()> mayGrow{};
    /// Called once for each job, as soon as the store has its run.
    std::function<void(int64_t run)> onRun{};
    /// Called with each event that is new to the store.
    std::function<void(const EventRecord&)> onEvent{};
};

/// Adds each job in the log of `mantissa.watch` to the store, as a run, and returns the runs. Reading a log again adds
/// only what it has gained. Throws InputError, after storing all that came before the line at fault.
std::vector<int64_t> followJobLog(const FollowRequest& request);

}  // namespace mantissa
