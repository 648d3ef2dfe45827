#include "engine/backends/gpu/gpu_backend.h"

#include <list>

#include "engine/backends/gpu/emulated_device.h"
#include "engine/backends/gpu/launcher.h"
#include "engine/backends/gpu/transfers.h"

namespace mantissa {
namespace {

using gpu::Device;
using gpu::FastPath;

constexpr Names<FastPath, 9> kFastPaths{"fast path",
                                        {{{FastPath::GemmBias, "cuBLASLt's bias"},
                                          {FastPath::Gemm16BitResult, "cuBLASLt's 16-bit results"},
                                          {FastPath::Gemm, "cuBLASLt"},
                                          {FastPath::Conv16Bit, "cuDNN's 16-bit convolutions"},
                                          {FastPath::ConvForward, "cuDNN's forward convolutions"},
                                          {FastPath::ConvImageGradient, "cuDNN's image gradients"},
                                          {FastPath::ConvKernelGradient, "cuDNN's kernel gradients"},
                                          {FastPath::FusedAttention, "fused attention"},
                                          {FastPath::FusedRnnStep, "fused recurrent steps"}}}};

class GpuBuffer final : public Buffer {
public:
    GpuBuffer(Device& device, gpu::Transfers& transfers, size_t bytes)
        : transfers_(transfers), memory_(device.allocate(std::max<size_t>(bytes, 1), Device::MemoryKind::OnDevice)) {
        device.zero(memory_.get(), bytes);
    }
    GpuBuffer(const GpuBuffer&) = delete;
    GpuBuffer& operator=(const GpuBuffer&) = delete;

    ~GpuBuffer() override {
        try {
            transfers_.flush();            // Pending writes may target this buffer.
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
            // Device errors are sticky, so the next call reports this one.
        }
    }

    std::byte* address() override { return memory_.get(); }
    void write(size_t offset, std::span<const std::byte> bytes) override { transfers_.write(address(), offset, bytes); }
    void read(size_t offset, std::span<std::byte> bytes) const override {
        transfers_.read(memory_.get() + offset, bytes);
    }
    std::shared_ptr<const Readable> snapshot(size_t bytes) const override {
        return transfers_.snapshot(memory_.get(), bytes);
    }

private:
    gpu::Transfers& transfers_;
    Device::Memory memory_;
};

/// Queues each executable on the device, and from its second run replays it as a CUDA graph.
class GpuBackend final : public Backend {
public:
    explicit GpuBackend(std::unique_ptr<Device> device)
        : device_(std::move(device)), info_(device_->info()), transfers_(*device_) {
        info_.asynchronous = info_.isGpu = true;
    }

    BackendInfo info() const override { return info_; }

    Storage storageFor(Format format) const override {
        if (format == kFloat16 && info_.isNative(format)) return Storage::Float16;
        return format == kBfloat16 && info_.isNative(format) ? Storage::Bfloat16 : emulatedStorage(format);
    }

    std::unique_ptr<Buffer> allocate(size_t bytes) override {
        return std::make_unique<GpuBuffer>(*device_, transfers_, bytes);
    }

    Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) override {
        const auto compiled =
            std::make_shared<Compiled>(Compiled{tensors, {operations.begin(), operations.end()}, capabilities_});
        compiled->scratchBytes = gpu::Launcher(*device_, capabilities_, tensors, {}, nullptr).run(operations);
        reserveScratch(compiled->scratchBytes);
        return [this, compiled](Addresses addresses) { run(*compiled, addresses); };
    }

    std::unique_ptr<Communicator> makeCommunicator() override { return device_->makeCommunicator(); }

    std::vector<std::string> fastPaths() const override { return kFastPaths.all(); }

    void turnOff(const std::vector<std::string>& paths) override {
        capabilities_.turnedOff.clear();
        for (const std::string& name : paths) capabilities_.turnedOff.insert(kFastPaths.parse(name));
        info_.details.erase(BackendInfo::kTurnedOff);
        if (!paths.empty()) info_.details[BackendInfo::kTurnedOff] = joined(paths);
    }

private:
    /// A CUDA graph fixes the addresses that it was captured with, so each set of addresses needs its own.
    struct CachedGraph {
        std::vector<std::byte*> addresses;
        std::byte* scratch;
        std::function<void()> replay{};
    };

    struct Compiled {
        std::vector<TensorType> tensors;
        std::vector<Operation> operations;
        gpu::Capabilities capabilities;
        size_t scratchBytes = 0;
        std::list<CachedGraph> graphs{};  // Newest first.
    };

    void reserveScratch(size_t bytes) {
        if (bytes <= scratchBytes_) return;
        scratch_.reset();
        scratchBytes_ = 0;
        scratch_ = device_->allocate(bytes, Device::MemoryKind::OnDevice);
        scratchBytes_ = bytes;
    }

    void run(Compiled& compiled, Addresses addresses) {
        constexpr size_t kMaxGraphs = 4;
        if (compiled.operations.empty()) return;
        reserveScratch(compiled.scratchBytes);
        transfers_.flush();
        const auto launchAll = [&] {
            gpu::Launcher(*device_, compiled.capabilities, compiled.tensors, addresses, scratch_.get())
                .run(compiled.operations);
        };
        const auto cached = std::ranges::find_if(compiled.graphs, [&](const CachedGraph& graph) {
            return graph.scratch == scratch_.get() && std::ranges::equal(graph.addresses, addresses);
        });
        // The first run is not captured: libraries initialise lazily during it, and many executables run only once.
        if (cached == compiled.graphs.end()) {
            if (compiled.graphs.size() == kMaxGraphs) compiled.graphs.pop_back();
            compiled.graphs.push_front({{addresses.begin(), addresses.end()}, scratch_.get()});
            return launchAll();
        }
        if (!cached->replay) cached->replay = device_->capture(launchAll);
        cached->replay();
    }

    std::unique_ptr<Device> device_;
    BackendInfo info_;
    gpu::Capabilities capabilities_{info_.isNative(kTf32)};
    gpu::Transfers transfers_;
    Device::Memory scratch_;
    size_t scratchBytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> makeGpuBackend(std::unique_ptr<Device> device) {
    return std::make_unique<GpuBackend>(std::move(device));
}

std::unique_ptr<Backend> makeGpuEmulator(const EmulatorOptions& options) {
    return makeGpuBackend(std::make_unique<gpu::EmulatedDevice>(options));
}

}  // namespace mantissa
