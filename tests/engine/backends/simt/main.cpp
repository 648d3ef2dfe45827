// Runs the conformance cases with the GPU's own code for shuffles, barriers and tensor cores, thread by thread.

#include <iostream>

#include "engine/backends/conformance/conformance.h"
#include "engine/backends/gpu/emulated_device.h"
#include "engine/backends/gpu/kernels/simt_block.h"
#include "tests/engine/backends/simt/fiber_thread.h"

namespace {

using namespace mantissa;
using namespace mantissa::gpu;
using testing::FiberThread;

template <class Launchable, class... Listed>
constexpr bool kIsOneOf = (std::is_same_v<Launchable, Listed> || ...);

/// Fibers are slow, so only some kernels of each launch pattern take them.
template <class Launchable>
constexpr bool kTakesFibers =
    kIsOneOf<Launchable, Reduce<CombineKernel<float>>, Reduce<ExtremumKernel<float>>, MultiTensor<AmaxKernel<float>>,
             ForEachRow<LayerNormKernel<float>>, ForEachRow<CrossentropyKernel<float>>, RnnStep<float, Rnn>,
             RnnStep<float, RnnGrad>, FusedAttention<AttentionPass::Forward>,
             FusedAttention<AttentionPass::QueryGradient>, FusedAttention<AttentionPass::KeyValueGradient>>;

class SimtDevice final : public EmulatedDevice {
public:
    using EmulatedDevice::EmulatedDevice;

    void launch(const Kernel& kernel, const double* skipFlag) override {
        std::visit(
            [&]<class Launchable>(const Launchable& launchable) {
                constexpr Index kMaxBlocks = 40;
                if constexpr (kTakesFibers<Launchable>) {
                    if (skipFlag == nullptr && launchable.blocks() <= kMaxBlocks)
                        return enqueue([=, this] { runOnFibers(launchable); });
                }
                EmulatedDevice::launch(kernel, skipFlag);
            },
            kernel);
    }

    int64_t blocksRun = 0;

private:
    template <class Launchable>
    void runOnFibers(const Launchable& launchable) {
        for (Index block = 0; block < launchable.blocks(); ++block, ++blocksRun) {
            std::vector shared(Launchable::kSharedBytes / sizeof(Vector) + 1, Vector{{~0U, ~0U, ~0U, ~0U}});
            FiberThread::runBlock([&] {
                launchable.run(
                    SimtBlock<FiberThread, Launchable::kSharedBytes>{block, shared.data(), counters_.data()});
            });
        }
    }

    std::array<Index, kArrivalCounters> counters_{};
};

}  // namespace

int main() try {
    auto device = std::make_unique<SimtDevice>(EmulatorOptions{});
    const int64_t& blocksRun = device->blocksRun;
    const std::unique_ptr<Backend> backend = makeGpuBackend(std::move(device));
    const ConformanceReport report = checkConformance(*backend, Thoroughness::Quick);
    for (const std::string& failure : report.failures) std::cout << failure << '\n';
    std::cout << report.failures.size() << " checks failed, with " << blocksRun << " blocks on fibers\n";
    return report.failures.empty() && blocksRun > 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
