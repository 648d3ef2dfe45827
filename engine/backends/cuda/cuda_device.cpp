#include <cstdlib>
#include <fstream>
#include <mutex>

#include "engine/backends/cuda/cublaslt_gemm.h"
#include "engine/backends/cuda/cudnn_convolution.h"
#include "engine/backends/cuda/launch.h"
#include "engine/backends/cuda/nccl_communicator.h"
#include "engine/backends/gpu/device.h"

namespace mantissa::cuda {
namespace {

using Stream = UniqueHandle<cudaStream_t, cudaStreamDestroy>;

/// Freeing memory or a library's handle synchronises the whole GPU, which must not happen while another thread is
/// capturing a graph.
std::mutex captureMutex;

std::string describeVersion(int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

int driverVersion() {
    int version = 0;
    check(cudaDriverGetVersion(&version), "asking for the driver's version");
    return version;
}

/// The runtime reports only the CUDA version that a driver supports, which stays the same across driver updates. So the
/// release number is read from the kernel module.
std::string describeDriver() {
    std::string release;
    std::ifstream("/sys/module/nvidia/version") >> release;
    return fmt::format("{}{}for CUDA {}", release, release.empty() ? "" : ", ", describeVersion(driverVersion()));
}

int countGpus() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (driverVersion() == 0) refuse("no NVIDIA driver is installed.");
    if (status == cudaErrorInsufficientDriver)
        refuse("the NVIDIA driver is for CUDA {}, but this build needs {}. Update it.",
               describeVersion(driverVersion()), CUDART_VERSION / 1000);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) refuse("the NVIDIA driver finds no GPU.");
    check(status, "looking for a GPU");
    return count;
}

/// Refuses a GPU that is too old.
cudaDeviceProp describeSupportedGpu(int number) {
    constexpr int kMinComputeCapability = 75;
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, number), "looking for a GPU");
    if (10 * gpu.major + gpu.minor < kMinComputeCapability)
        refuse("the {} has compute capability {}.{}, and 7.5 is the least that is supported.", gpu.name, gpu.major,
               gpu.minor);
    return gpu;
}

Stream makeStream() {
    return createHandle<Stream>("making a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
}

bool usesCudnn() {
    const char* const setting = std::getenv("MANTISSA_CUDNN");
    return setting == nullptr || std::string_view(setting) != "off";
}

/// What is made on a GPU before it can work. The GPU must be the thread's current one.
struct Context {
    Context() {
        if (usesCudnn()) convolution.emplace(computeStream.get());
        check(cudaMemsetAsync(arrivals.get(), 0, kArrivalBytes, computeStream.get()), "clearing memory");
    }

    static constexpr size_t kArrivalBytes = gpu::kArrivalCounters * sizeof(gpu::Index);

    Stream computeStream = makeStream();
    Stream uploadStream = makeStream();
    CublasLtGemm gemm{computeStream.get()};
    std::optional<CudnnConvolution> convolution;
    UniqueHandle<void*, cudaFree> arrivals = createHandle<UniqueHandle<void*, cudaFree>>(
        "allocating memory", static_cast<cudaError_t (*)(void**, size_t)>(cudaMalloc), kArrivalBytes);
};

/// Implements gpu::Device on a real GPU. Describing the GPU does not open it: a context takes time and memory, and in
/// exclusive-process mode shuts other processes out.
class CudaDevice final : public gpu::Device {
public:
    explicit CudaDevice(int number) : number_(number % countGpus()) {}

    CudaDevice(const CudaDevice&) = delete;
    CudaDevice& operator=(const CudaDevice&) = delete;

    ~CudaDevice() override {
        if (!context_) return;
        const std::lock_guard lock(captureMutex);
        cudaSetDevice(number_);
        context_.reset();
    }

    BackendInfo info() const override {
        BackendInfo description{"cuda", "GPU (CUDA)", properties_.name, {kFloat64, kFloat32, kFloat16}};
        if (properties_.major >= 8)
            description.nativeFormats.insert(description.nativeFormats.end(), {kBfloat16, kTf32});
        description.details = {{"compute capability", fmt::format("{}.{}", properties_.major, properties_.minor)},
                               {"driver", describeDriver()},
                               {"CUDA", describeVersion(CUDART_VERSION)},
                               {"cuBLASLt", std::to_string(cublasLtGetVersion())},
                               {"cuDNN", usesCudnn() ? std::to_string(cudnnGetVersion()) : "off"}};
        return description;
    }

    Memory allocate(size_t bytes, MemoryKind kind) override {
        makeCurrent();
        const std::lock_guard lock(captureMutex);
        void* start = nullptr;
        const cudaError_t status =
            kind == MemoryKind::Pinned ? cudaMallocHost(&start, bytes) : cudaMalloc(&start, bytes);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError();
            if (kind == MemoryKind::Pinned) throw std::bad_alloc();
            size_t free = 0, total = 0;
            check(cudaMemGetInfo(&free, &total), "asking for free memory");
            throw gpu::OutOfMemory(bytes, free, total);
        }
        check(status, "allocating memory");
        return {static_cast<std::byte*>(start), [this, kind](std::byte* freed) { release(freed, kind); }};
    }

    void zero(std::byte* at, size_t bytes) override {
        makeCurrent();
        check(cudaMemsetAsync(at, 0, bytes, streamOf(StreamId::Compute)), "clearing memory");
    }

    void copy(StreamId stream, std::byte* to, const std::byte* from, size_t bytes) override {
        makeCurrent();
        if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streamOf(stream)), "a copy");
    }

    Event recordEvent(StreamId stream) override {
        makeCurrent();
        auto event = createHandle<UniqueHandle<cudaEvent_t, cudaEventDestroy>>(
            "making an event", cudaEventCreateWithFlags, cudaEventDisableTiming);
        check(cudaEventRecord(event.get(), streamOf(stream)), "recording an event");
        return event;
    }

    void streamWaitEvent(StreamId stream, const Event& event) override {
        makeCurrent();
        check(cudaStreamWaitEvent(streamOf(stream), static_cast<cudaEvent_t>(event.get()), 0), "ordering two streams");
    }

    void synchronizeEvent(const Event& event) override {
        makeCurrent();
        check(cudaEventSynchronize(static_cast<cudaEvent_t>(event.get())), "the work that was queued");
    }

    void launch(const gpu::Kernel& kernel, const double* skipFlag) override {
        makeCurrent();
        check(cuda::launch(kernel, skipFlag, static_cast<gpu::Index*>(context_->arrivals.get()),
                           streamOf(StreamId::Compute)),
              "launching a kernel");
    }

    std::optional<size_t> prepare(const gpu::Gemm& call) override {
        makeCurrent();
        return context_->gemm.prepare(call);
    }

    std::optional<size_t> prepare(const gpu::Convolution& call) override {
        makeCurrent();
        std::optional<CudnnConvolution>& cudnn = context_->convolution;
        return cudnn ? cudnn->prepare(call) : std::nullopt;
    }

    void run(const gpu::Gemm& call, const gpu::Gemm::Tensors& tensors) override {
        makeCurrent();
        context_->gemm.run(call, tensors);
    }

    void run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace) override {
        makeCurrent();
        if (std::optional<CudnnConvolution>& cudnn = context_->convolution)
            cudnn->run(call, image, kernel, features, workspace);
    }

    std::function<void()> capture(const std::function<void()>& work) override {
        makeCurrent();
        const std::lock_guard lock(captureMutex);
        check(cudaStreamBeginCapture(streamOf(StreamId::Compute), cudaStreamCaptureModeThreadLocal),
              "capturing a graph");
        std::exception_ptr failure;
        try {
            work();
        } catch (...) {
            failure = std::current_exception();  // The capture must be ended, or the stream stays unusable.
        }
        cudaGraph_t captured = nullptr;
        const cudaError_t status = cudaStreamEndCapture(streamOf(StreamId::Compute), &captured);
        const UniqueHandle<cudaGraph_t, cudaGraphDestroy> graph(captured);
        if (failure) {
            cudaGetLastError();
            std::rethrow_exception(failure);
        }
        check(status, "capturing a graph");
        const std::shared_ptr executable = createHandle<UniqueHandle<cudaGraphExec_t, cudaGraphExecDestroy>>(
            "building a graph", cudaGraphInstantiateWithFlags, captured, 0ULL);
        return [this, executable] {
            makeCurrent();
            check(cudaGraphLaunch(executable.get(), streamOf(StreamId::Compute)), "launching a graph");
        };
    }

    std::unique_ptr<Communicator> makeCommunicator() override {
        makeCurrent();
        return makeNcclCommunicator(number_, streamOf(StreamId::Compute));
    }

private:
    /// CUDA's current device is per thread, and one thread may serve several GPUs in turn.
    void makeCurrent() {
        check(cudaSetDevice(number_), "opening the GPU");
        if (context_) return;
        const std::lock_guard lock(captureMutex);
        context_ = std::make_unique<Context>();
    }

    cudaStream_t streamOf(StreamId stream) const {
        return (stream == StreamId::Compute ? context_->computeStream : context_->uploadStream).get();
    }

    /// Ignores the statuses, for the reason that HandleDeleter gives.
    void release(std::byte* memory, MemoryKind kind) const {
        cudaSetDevice(number_);
        for (const StreamId stream : {StreamId::Upload, StreamId::Compute}) cudaStreamSynchronize(streamOf(stream));
        const std::lock_guard lock(captureMutex);
        kind == MemoryKind::Pinned ? cudaFreeHost(memory) : cudaFree(memory);
    }

    int number_;
    cudaDeviceProp properties_ = describeSupportedGpu(number_);
    std::unique_ptr<Context> context_;
};

}  // namespace
}  // namespace mantissa::cuda

extern "C" mantissa::gpu::Device* mantissaOpenCudaDevice(const char* version, int number) {
    using namespace mantissa;
    if (std::string_view(version) != MANTISSA_VERSION)
        refuse("the CUDA plug-in is from Mantissa {}, and not {}.", MANTISSA_VERSION, version);
    try {
        return new cuda::CudaDevice(number);
    } catch (const std::runtime_error& error) {
        throw InputError(error.what());
    }
}

extern "C" int mantissaCountCudaDevices() {
    return mantissa::cuda::countGpus();
}
