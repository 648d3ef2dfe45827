#pragma once

#include <span>
#include <string>
#include <vector>

namespace mantissa {

/// The workers that train one run together, as in torch.distributed. All must make the same calls in the same order,
/// each from one thread.
class ProcessGroup {
public:
    virtual ~ProcessGroup() = default;

    virtual size_t rank() const = 0;
    virtual size_t count() const = 0;
    /// The rank among the workers on this machine.
    virtual size_t localRank() const = 0;
    virtual size_t localCount() const = 0;

    /// Returns what each worker passed, by rank. Their lengths may differ.
    virtual std::vector<std::string> gather(std::string_view own) = 0;

    // These two work in place. `chunks` has an equally long chunk for each rank.
    /// Sends chunk r to rank r, and replaces it by the chunk that rank r had for this worker.
    virtual void allToAll(std::span<std::byte> chunks) = 0;
    /// Sends this worker's chunk to all the others, and receives theirs.
    virtual void allGather(std::span<std::byte> chunks) = 0;
};

/// The function that the MPI plug-in exports.
using JoinWorkers = ProcessGroup* (*)();
inline constexpr const char* kJoinWorkersSymbol = "mantissaJoinWorkers";

}  // namespace mantissa
