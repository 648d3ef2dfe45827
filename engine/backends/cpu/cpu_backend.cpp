#include "engine/backends/cpu/cpu_backend.h"

#include <fstream>

#include "engine/backends/cpu/float64_kernels.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/onednn.h"
#include "engine/backends/cpu/profiler.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

std::string processorName() {
    std::ifstream description("/proc/cpuinfo");
    for (std::string line; std::getline(description, line);) {
        if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
    }
    return "this processor";
}

/// Whether KernelFactory's kernels can run the operation. They compute in float, which holds neither doubles nor every
/// integer.
bool fitsFloats(const Operation& operation, const std::vector<TensorType>& tensors) {
    const auto isInteger = [&](TensorId id) { return tensors[id].kind == TensorKind::Integer; };
    if (needsDouble(operation, tensors)) return false;
    // These operations read and write their masks, ids, argmax indices and counts directly as integers.
    if (isOneOf<Pool, PoolGrad, Loss, Sdpa, SdpaGrad, Rnn, RnnGrad, ExponentHistogram, FusedPointwise>(operation))
        return true;
    // Only plans for a GPU store quantized values in 16 bits, so that is left to the reference.
    if (const auto* op = std::get_if<Quantize>(&operation)) return tensors[op->y].format == kFloat32;
    if (const auto* op = std::get_if<Combine>(&operation); op != nullptr && op->terms.empty()) return true;
    if (isOneOf<Gather, ScatterAdd, Extremum>(operation)) return !isInteger(writesOf(operation).front());
    if (const auto* op = std::get_if<Pointwise>(&operation)) return !computesOnIntegers(*op, tensors);
    if (const auto* op = std::get_if<Slice>(&operation)) return tensors[op->x].isReal() && tensors[op->y].isReal();
    if (const auto* map = std::get_if<Map>(&operation); map != nullptr && map->function.isIdentity())
        return !isInteger(map->y);
    if (isOneOf<Differs, Select>(operation)) return !isInteger(readsOf(operation).front());
    return std::ranges::none_of(readsOf(operation), isInteger) && std::ranges::none_of(writesOf(operation), isInteger);
}

int defaultThreads() {
    static const int threads = omp_get_max_threads();  // Read before any back end has changed it.
    return threads;
}

class CpuBackend final : public Backend {
public:
    explicit CpuBackend(const CpuOptions& options)
        : threads_(defaultThreads()),
          packsBfloat16_(options.packBfloat16.value_or(cpu::simdLevel() != cpu::SimdLevel::Baseline)),
          packsFloat16_(options.packFloat16.value_or(cpu::simdLevel() != cpu::SimdLevel::Baseline)),
          oneDnn_(options.useOneDnnMatMul) {
        if (options.threads > 0) threads_ = options.threads;
    }

    BackendInfo info() const override {
        static const std::string processor = processorName();
        BackendInfo result{"cpu", "CPU (oneDNN)", processor, {kFloat64, kFloat32}};
        if (packsBfloat16_ && cpu::hasNativeBfloat16()) result.nativeFormats.push_back(kBfloat16);
        result.details = {{"oneDNN", cpu::OneDnn::version()},
                          {"instructions", cpu::OneDnn::instructionSet()},
                          {"threads", std::to_string(threads_)}};
        return result;
    }

    Storage storageFor(Format format) const override {
        if (packsFloat16_ && format == kFloat16) return Storage::Float16;
        return packsBfloat16_ && format == kBfloat16 ? Storage::Bfloat16 : emulatedStorage(format);
    }

    std::unique_ptr<Buffer> allocate(size_t bytes) override { return allocateOnHost(bytes); }
    size_t freeBytes() const override { return freeBytesOnHost(); }
    std::unique_ptr<Buffer> map(const FileElements& elements) override { return mapOnHost(elements); }

    Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) override {
        omp_set_num_threads(threads_);  // A per-thread setting, which oneDNN builds its primitives for.
        const auto types = std::make_shared<const std::vector<TensorType>>(tensors);
        std::vector<Executable> kernels;
        const cpu::KernelFactory factory(tensors, oneDnn_);
        const auto fits = [&](const Operation& operation) { return fitsFloats(operation, tensors); };
        while (kernels.size() < operations.size()) {
            const std::span rest = operations.subspan(kernels.size());
            const Operation& operation = rest.front();
            const size_t first = kernels.size();
            Executable fused = factory.fusedBatchNormActivationGrad(rest);
            if (!fused) fused = factory.fusedMeasuredCast(rest);
            if (fused && std::ranges::all_of(rest.first(3), fits)) {
                kernels.insert(kernels.end(), {std::move(fused), nullptr, nullptr});
            } else if (fits(operation)) {
                kernels.push_back(std::visit(factory, operation));
            } else if (Executable kernel = cpu::float64Kernel(operation, tensors)) {
                kernels.push_back(std::move(kernel));
            } else {
                kernels.emplace_back([=](Addresses addresses) { runOnReference(operation, *types, addresses); });
            }
            kernels[first] = profiler_.timed(std::move(kernels[first]), rest.first(kernels.size() - first), tensors);
        }
        return [kernels = std::move(kernels), all = std::vector(operations.begin(), operations.end()),
                threads = threads_](Addresses addresses) {
            omp_set_num_threads(threads);
            for (size_t i = 0; i < kernels.size(); ++i) {
                if (kernels[i]) kernels[i](addresses);
                if (abortsExecutable(all[i], addresses)) return;
            }
        };
    }

private:
    int threads_;
    bool packsBfloat16_, packsFloat16_;
    cpu::OneDnn oneDnn_;
    cpu::Profiler profiler_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(const CpuOptions& options) {
    return std::make_unique<CpuBackend>(options);
}

}  // namespace mantissa
