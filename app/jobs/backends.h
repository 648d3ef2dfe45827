#pragma once

#include "engine/distributed/replica_group.h"
#include "engine/model/graph.h"

namespace mantissa {

inline constexpr int kMaxThreads = 1024;

/// Which back end to use, and how many CPU threads.
struct BackendChoice {
    std::string name{};  // Empty for the fastest that is present.
    int threads = 0;     // 0 for every processor.
    int gpu = 0;         // Counted among those that CUDA_VISIBLE_DEVICES names, and wrapping round.
};

/// The usable back ends, fastest first, followed by any unusable ones with the reason.
std::vector<BackendStatus> backendStatuses();

// Each of these throws InputError.

/// Creates the chosen back end. A GPU must first pass a self-test against the reference back end, which takes some
/// seconds and whose result is cached.
std::unique_ptr<Backend> makeBackend(const BackendChoice& choice);
/// Skips the self-test, for callers that only describe a back end or test it themselves. If `choice` names the GPU, it
/// is opened even if it has failed the test before.
std::unique_ptr<Backend> makeUncheckedBackend(const BackendChoice& choice);

/// The back ends that one process trains on.
struct Devices {
    std::unique_ptr<Backend> first;       // The back end of the first replica.
    std::unique_ptr<ReplicaGroup> group;  // Owns the back ends of the other replicas.
    int threads = 0;                      // CPU threads, summed over the replicas.
    bool canConnect = false;              // Whether ReplicaGroup::connectDevices() is worth trying.
};

/// Each replica gets its own CPU threads or its own GPU. If there are fewer of those than replicas, all replicas run in
/// turn on one back end.
Devices openDevices(const BackendChoice& choice, int64_t replicas, ProcessGroup* workers);

/// Says how a GPU would train each recurrent layer, by layer name: "fused steps ..." or "the general path, since ...".
std::map<std::string, std::string> describeGpuRnnPaths(const Graph& graph, const Policies& policies);

}  // namespace mantissa
