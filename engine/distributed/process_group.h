#pragma once

#include <span>
#include <string>
#include <vector>

namespace mantissa {

/// The processes that train one run together. All must make the same calls in the same order, each from one thread.
class ProcessGroup {
public:
    virtual ~ProcessGroup() = default;

    virtual size_t rank() const = 0;
    virtual size_t count() const = 0;
    /// Among those on this machine.
    virtual size_t localRank() const = 0;
    virtual size_t localCount() const = 0;

    /// What each worker gives, by rank.
    virtual std::vector<std::string> gather(std::string_view own) = 0;

    // For these two, `chunks` has an equal stretch for each rank.
    /// Stretch r goes to rank r, and is replaced by the one that rank r had for this worker.
    virtual void trade(std::span<std::byte> chunks) = 0;
    /// This worker's stretch goes to every other.
    virtual void spread(std::span<std::byte> chunks) = 0;
};

/// What the MPI plug-in exports.
using JoinWorkers = ProcessGroup* (*)();
inline constexpr const char* kJoinWorkersSymbol = "mantissaJoinWorkers";

}  // namespace mantissa
