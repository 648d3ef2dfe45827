#include "app/jobs/backends.h"

#include <algorithm>
#include <iostream>

#include "engine/backends/conformance/device_self_test.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/gpu/rnn_paths.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/model/lowering.h"
#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr const char* kHowToRetest = " `mantissa devices --check` tests it again.";
constexpr const char* kCuda = "cuda";
constexpr const char* kEmulator = "gpu-emulator";

BackendStatus cudaStatus() {
    static const BackendStatus found = [] {
        BackendStatus status{{kCuda, "GPU (CUDA)", {}, {}}};
        status.unavailableReason = whyRefused([&] { status.info = makeCudaBackend()->info(); }).value_or("");
        return status;
    }();
    if (!found.unavailableReason.empty()) return found;
    const std::optional<std::string> failure = cachedSelfTestFailure(found.info, selfTestCacheFolder());
    return {found.info, failure ? *failure + kHowToRetest : ""};
}

/// Returns why a GPU must not be used, if it fails its self-test.
std::optional<std::string> selfTestFailure(Backend& backend) {
    const std::optional<std::string> failure = whyRefused([&] { requireSelfTest(backend, selfTestCacheFolder()); });
    return failure ? std::optional(*failure + kHowToRetest) : std::nullopt;
}

}  // namespace

std::vector<BackendStatus> backendStatuses() {
    std::vector<BackendStatus> all{{makeCpuBackend()->info()}, {makeReferenceBackend()->info()}};
    const BackendStatus cuda = cudaStatus();
    all.insert(cuda.unavailableReason.empty() ? all.begin() : all.end(), cuda);
    return all;
}

std::unique_ptr<Backend> makeUncheckedBackend(const BackendChoice& choice) {
    const std::string name = !choice.name.empty()                     ? choice.name
                             : cudaStatus().unavailableReason.empty() ? kCuda
                                                                      : "cpu";
    if (name == kCuda)
        return within("the back end 'cuda' cannot be used", [&] { return makeCudaBackend({}, choice.gpu); });
    if (name == "cpu") return makeCpuBackend({.threads = choice.threads});
    if (name == "reference") return makeReferenceBackend();
    if (name == kEmulator) return makeGpuEmulator();
    refuse("there is no back end '{}'. Use one of: cuda, cpu, reference.", name);
}

std::unique_ptr<Backend> makeBackend(const BackendChoice& choice) {
    std::unique_ptr<Backend> backend = makeUncheckedBackend(choice);
    if (backend->info().name != kCuda) return backend;
    const std::optional<std::string> error = selfTestFailure(*backend);
    if (!error) return backend;
    if (!choice.name.empty()) throw InputError(*error);
    std::cerr << "mantissa: " << *error << '\n';
    return makeCpuBackend({.threads = choice.threads});
}

Devices openDevices(const BackendChoice& choice, int64_t replicas, ProcessGroup* workers) {
    const auto count = static_cast<int>(replicas);
    const bool wantsGpus = count > 1 && makeUncheckedBackend(choice)->info().name == kCuda;
    const int gpus = wantsGpus && countCudaDevices() >= count ? count : 1;
    const int firstGpu = workers == nullptr ? 0 : static_cast<int>(workers->localRank()) * gpus;
    Devices devices{makeBackend({choice.name, choice.threads, firstGpu}), nullptr};
    const BackendInfo info = devices.first->info();
    std::vector<std::unique_ptr<Backend>> others;
    if (info.name == "cpu") {
        devices.threads = std::stoi(info.details.at("threads"));
        // Unless mpirun has bound the ranks to cores, each rank sees every core of its machine, so divide them up.
        if (workers != nullptr && choice.threads == 0) {
            const auto coresPerRank = static_cast<int>(std::thread::hardware_concurrency() / workers->localCount());
            devices.threads = std::clamp(coresPerRank, 1, devices.threads);
        }
        const int backendCount = devices.threads >= count ? count : 1;
        for (int i = 0; i < backendCount; ++i)
            others.push_back(makeCpuBackend({.threads = devices.threads / backendCount}));
        devices.first = std::move(others.back());
        others.pop_back();
    } else if (info.name == kCuda) {
        for (int i = 1; i < gpus; ++i) others.push_back(makeBackend({kCuda, 0, firstGpu + i}));
    } else if (info.name == kEmulator) {
        for (int i = 1; i < count; ++i) others.push_back(makeGpuEmulator());
    }
    devices.group = std::make_unique<ReplicaGroup>(std::move(others), workers);
    // The emulator's stand-in for NCCL reaches no other process.
    devices.canConnect = (count == 1 || devices.group->runsInParallel()) && devices.group->synchronizesOnHost() &&
                         (info.name == kCuda || (info.name == kEmulator && workers == nullptr));
    return devices;
}

std::map<std::string, std::string> describeGpuRnnPaths(const Graph& graph, const Policies& policies) {
    LoweredModel model = lower(graph, policies, {.training = true});
    std::map<std::string, std::string> paths;
    for (auto& [operation, origin] : model.program.instructions) {
        auto* const op = std::get_if<Rnn>(&operation);
        if (op == nullptr) continue;
        const std::string& layer = graph.nodes[origin.node].layer;
        // Normally the planner sets the operand quantization, but no plan is made here.
        const std::optional<Recipe>& recipe = model.policies.at(layer).recipe;
        if (recipe && model.quantizedLayers.contains(layer)) op->params.operands = (*recipe)[OperandRole::FpropInput];
        std::string& path = paths[layer];
        if (const std::optional<std::string> reason = gpu::whyStepIsNotFused(op->params, model.program.tensors())) {
            path = "the general path, since " + *reason;
        } else if (path.empty()) {
            path = "fused steps on tensor cores, from compute capability 8.0";
        }
    }
    return paths;
}

}  // namespace mantissa
