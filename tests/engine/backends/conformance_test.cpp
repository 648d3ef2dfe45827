// Compares one back end with the reference. It uses no test library, so that it builds wherever the engine does.

#include "engine/backends/conformance/conformance.h"

#include <iostream>

#include "engine/backends/gpu/gpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#ifdef MANTISSA_HAS_CPU_BACKEND
#include "engine/backends/cpu/cpu_backend.h"
#include "engine/ops/operations.h"
#endif

namespace {

using namespace mantissa;

/// Wraps the reference back end, but rounds formats narrower than float32 to one bit too few. The suite must notice.
class SloppyBackend final : public Backend {
public:
    BackendInfo info() const override { return inner_->info(); }
    Storage storageFor(Format format) const override { return inner_->storageFor(format); }
    std::unique_ptr<Buffer> allocate(size_t bytes) override { return inner_->allocate(bytes); }

    Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) override {
        std::vector<TensorType> coarser = tensors;
        for (TensorType& type : coarser) type.format.mantissaBits -= type.format.holds(kFloat32) ? 0 : 1;
        return inner_->compile(coarser, operations);
    }

private:
    std::unique_ptr<Backend> inner_ = makeReferenceBackend();
};

std::unique_ptr<Backend> makeBackendNamed(const std::string& name) {
    if (name == "sloppy") return std::make_unique<SloppyBackend>();
    if (name == "cuda") return makeCudaBackend();
    if (name == "gpu-emulator") return makeGpuEmulator();
    if (name == "gpu-emulator-bare") return makeGpuEmulator({.ampere = false, .libraries = false});
#ifdef MANTISSA_HAS_CPU_BACKEND
    if (name == "cpu") return makeCpuBackend();
    if (name == "cpu-packed") return makeCpuBackend({.threads = 3, .packBfloat16 = true});
    if (name == "cpu-library") return makeCpuBackend({.useOneDnnMatMul = true});
#endif
    return name == "reference" ? makeReferenceBackend() : nullptr;
}

}  // namespace

int main(int argc, char** argv) {
    const std::string name = argc >= 2 ? argv[1] : "";
    std::unique_ptr<Backend> backend;
    if (const auto why = whyRefused([&] { backend = makeBackendNamed(name); })) {
        constexpr int kSkipped = 77;
        std::cout << "Skipped: " << *why << '\n';
        return kSkipped;
    }
    if (!backend) {
        std::cerr << "Name one back end: cpu, cpu-packed, cpu-library, cuda, gpu-emulator, gpu-emulator-bare, "
                     "reference or sloppy.\n";
        return 2;
    }
    const bool isQuick = argc > 2 && std::string_view(argv[2]) == "quick";
    std::optional<Format> lastFormat;
    const auto printProgress = [&](Format format, const ConformanceReport& own) {
        if (std::exchange(lastFormat, format) != format) std::cout << "Checking " << format.name() << '\n';
        for (const std::string& failure : own.failures) std::cout << failure << '\n';
        std::cout.flush();
    };
    const ConformanceReport report = checkConformance(*backend, isQuick ? Thoroughness::Quick : Thoroughness::Full,
                                                      name == "sloppy" ? ConformanceProgress() : printProgress);
    std::cout << report.checks << " checks, " << report.failures.size() << " failed\n";
    if (name == "sloppy") return std::ssize(report.failures) > report.checks / 10 ? 0 : 1;
    return report.failures.empty() ? 0 : 1;
}
