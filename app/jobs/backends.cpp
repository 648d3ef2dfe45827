#include "app/jobs/backends.h"

#include <algorithm>
#include <iostream>

#include "engine/backends/conformance/device_self_test.h"
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/gpu/library_calls.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/model/lowering.h"
#include "engine/ops/instruction.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr const char* kCuda = "cuda";
constexpr const char* kEmulator = "gpu-emulator";

BackendStatus cudaStatus() {
    static const BackendStatus found = [] {
        BackendStatus status{{kCuda, "GPU (CUDA)", {}, {}}};
        status.whyNot = whyRefused([&] { status.info = makeCudaBackend()->info(); }).value_or("");
        return status;
    }();
    if (!found.whyNot.empty()) return found;
    return {found.info, knownRefusal(found.info, selfTestCacheFolder()).value_or("")};
}

}  // namespace

std::vector<BackendStatus> backendStatuses() {
    std::vector<BackendStatus> all{{makeCpuBackend()->info()}, {makeReferenceBackend()->info()}};
    const BackendStatus cuda = cudaStatus();
    all.insert(cuda.whyNot.empty() ? all.begin() : all.end(), cuda);
    return all;
}

std::unique_ptr<Backend> makeUncheckedBackend(const BackendChoice& choice) {
    const std::string name = !choice.name.empty() ? choice.name : cudaStatus().whyNot.empty() ? kCuda : "cpu";
    if (name == kCuda) return within("the back end 'cuda' cannot be used", [] { return makeCudaBackend(); });
    if (name == "cpu") return makeCpuBackend({.threads = choice.threads});
    if (name == "reference") return makeReferenceBackend();
    if (name == kEmulator) return makeGpuEmulator();
    refuse("there is no back end '{}'. Use one of: cuda, cpu, reference.", name);
}

std::unique_ptr<Backend> makeBackend(const BackendChoice& choice) {
    std::unique_ptr<Backend> backend = makeUncheckedBackend(choice);
    if (backend->info().name != kCuda) return backend;
    const std::optional<std::string> refusal = whyRefused([&] { requireSelfTest(*backend, selfTestCacheFolder()); });
    if (!refusal) return backend;
    if (!choice.name.empty()) throw InputError(*refusal);
    std::cerr << "mantissa: " << *refusal << '\n';
    return makeCpuBackend({.threads = choice.threads});
}

Devices openDevices(const BackendChoice& choice, int64_t replicas, ProcessGroup* workers) {
    Devices devices{makeBackend(choice), nullptr};
    const BackendInfo info = devices.first->info();
    const auto count = static_cast<int>(replicas);
    std::vector<std::unique_ptr<Backend>> all;
    if (info.name == "cpu") {
        devices.threads = std::stoi(info.details.at("threads"));
        // Where mpirun has not bound the ranks of a machine to cores, each sees them all.
        if (workers != nullptr && choice.threads == 0) {
            const auto share = static_cast<int>(std::thread::hardware_concurrency() / workers->localCount());
            devices.threads = std::clamp(share, 1, devices.threads);
        }
        const int apart = devices.threads >= count ? count : 1;
        for (int i = 0; i < apart; ++i) all.push_back(makeCpuBackend({.threads = devices.threads / apart}));
    } else if (info.name == kCuda && (count > 1 || workers != nullptr)) {
        const int apart = countCudaDevices() >= count ? count : 1;
        const int first = workers == nullptr ? 0 : static_cast<int>(workers->localRank()) * apart;
        for (int i = 0; i < apart; ++i)
            requireSelfTest(*all.emplace_back(makeCudaBackend({}, first + i)), selfTestCacheFolder());
    } else if (info.name == kEmulator) {
        for (int i = 0; i < count; ++i) all.push_back(makeGpuEmulator());
    }
    if (!all.empty()) {
        devices.first = std::move(all.front());
        all.erase(all.begin());
    }
    devices.group = std::make_unique<ReplicaGroup>(std::move(all), workers);
    return devices;
}

std::map<std::string, std::string> recurrentPathsOf(const Graph& graph, const Policies& policies) {
    LoweredModel model = lower(graph, policies, {.training = true});
    std::map<std::string, std::string> paths;
    for (auto& [operation, origin] : model.program.instructions) {
        auto* const op = std::get_if<Rnn>(&operation);
        if (op == nullptr) continue;
        const std::string& layer = graph.nodes[origin.node].layer;
        // A plan would add this.
        if (const auto operands = model.policies.at(layer).operands) op->of.operands = quantizationOf(*operands);
        std::string& path = paths[layer];
        if (const std::optional<std::string> why = gpu::whyNotCudnn(*op, model.program.tensors())) {
            path = "the general path, since " + *why;
        } else if (path.empty()) {
            path = fmt::format(
                "cuDNN, since its cell is standard{}{}", op->of.maskIsFull ? "" : " and its masked rows are packed",
                op->of.carried == kBfloat16 ? " (in bfloat16, from cuDNN 9.13 and compute capability 8.0)" : "");
        }
    }
    return paths;
}

}  // namespace mantissa
