#pragma once

#include "engine/distributed/replica_group.h"
#include "engine/model/graph.h"

namespace mantissa {

inline constexpr int kMaxThreads = 1024;

struct BackendChoice {
    std::string name{};  // Empty for the fastest that is present.
    int threads = 0;     // 0 for every processor.
};

/// Those that can be used, fastest first, and then any that cannot, with the reason.
std::vector<BackendStatus> backendStatuses();

// Each of these throws InputError.

/// A GPU is first held to the reference, unless it has been before. That takes some seconds.
std::unique_ptr<Backend> makeBackend(const BackendChoice& choice);
/// For what runs nothing, and for checking. It also opens a GPU that was refused, if that is named.
std::unique_ptr<Backend> makeUncheckedBackend(const BackendChoice& choice);

/// What one process trains on.
struct Devices {
    std::unique_ptr<Backend> first;
    std::unique_ptr<ReplicaGroup> group;
    int threads = 0;  // Of the CPU, over all replicas.
};

/// Each replica gets its own share of the cores, or its own GPU. Where there are too few of those, they take turns.
Devices openDevices(const BackendChoice& choice, int64_t replicas, ProcessGroup* workers);

/// How a GPU trains each recurrent layer, by name: "cuDNN, since ..." or "the general path, since ...".
std::map<std::string, std::string> recurrentPathsOf(const Graph& graph, const Policies& policies);

}  // namespace mantissa
