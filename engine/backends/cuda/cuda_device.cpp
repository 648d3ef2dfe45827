#include <cstdlib>
#include <fstream>
#include <mutex>

#include "engine/backends/cuda/cublaslt_gemm.h"
#include "engine/backends/cuda/cudnn_convolution.h"
#include "engine/backends/cuda/cudnn_rnn.h"
#include "engine/backends/cuda/launch.h"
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

/// Makes the GPU the thread's current device, so that streams and handles are created on it. Refuses one that is too
/// old.
cudaDeviceProp selectSupportedGpu(int number) {
    constexpr int kMinComputeCapability = 75;
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, number), "looking for a GPU");
    check(cudaSetDevice(number), "choosing a GPU");
    if (10 * gpu.major + gpu.minor < kMinComputeCapability)
        refuse("the {} has compute capability {}.{}, and 7.5 is the least that is supported.", gpu.name, gpu.major,
               gpu.minor);
    return gpu;
}

Stream makeStream() {
    return createHandle<Stream>("making a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
}

/// Implements gpu::Device on a real GPU. MANTISSA_CUDNN=off disables cuDNN, and MANTISSA_CUDNN=convolutions disables
/// only its RNNs.
class CudaDevice final : public gpu::Device {
public:
    explicit CudaDevice(int number) : number_(number % countGpus()) {
        const char* const variable = std::getenv("MANTISSA_CUDNN");
        const std::string_view cudnnSetting = variable == nullptr ? "" : variable;
        if (cudnnSetting != "off") convolution_.emplace(computeStream_.get());
        if (cudnnSetting != "off" && cudnnSetting != "convolutions") rnn_.emplace(computeStream_.get());
    }

    CudaDevice(const CudaDevice&) = delete;
    CudaDevice& operator=(const CudaDevice&) = delete;

    ~CudaDevice() override {
        const std::lock_guard lock(captureMutex);
        cudaSetDevice(number_);
        rnn_.reset();
        convolution_.reset();
        gemm_.reset();
    }

    BackendInfo info() const override {
        BackendInfo description{"cuda", "GPU (CUDA)", properties_.name, {kFloat64, kFloat32, kFloat16}};
        if (properties_.major >= 8)
            description.nativeFormats.insert(description.nativeFormats.end(), {kBfloat16, kTf32});
        description.details = {
            {"compute capability", fmt::format("{}.{}", properties_.major, properties_.minor)},
            {"driver", describeDriver()},
            {"CUDA", describeVersion(CUDART_VERSION)},
            {"cuBLASLt", std::to_string(cublasLtGetVersion())},
            {"cuDNN", convolution_ ? fmt::format("{}{}", cudnnGetVersion(), rnn_ ? "" : ", for convolutions") : "off"}};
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
        check(cudaMemsetAsync(at, 0, bytes, computeStream_.get()), "clearing memory");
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

    void launch(const gpu::Kernel& kernel, gpu::Index blocks, const double* skipFlag) override {
        makeCurrent();
        check(cuda::launch(kernel, blocks, skipFlag, computeStream_.get()), "launching a kernel");
    }

    std::optional<size_t> prepare(const gpu::Gemm& call) override {
        makeCurrent();
        return gemm_->prepare(call);
    }

    std::optional<gpu::RnnCall::MemoryLayout> prepare(const gpu::RnnCall& call) override {
        makeCurrent();
        return rnn_ ? rnn_->prepare(call) : std::nullopt;
    }

    void run(const gpu::RnnCall& call, const gpu::RnnCall::Tensors& tensors) override {
        makeCurrent();
        if (rnn_) rnn_->run(call, tensors);
    }

    std::optional<size_t> prepare(const gpu::Convolution& call) override {
        makeCurrent();
        return convolution_ ? convolution_->prepare(call) : std::nullopt;
    }

    void run(const gpu::Gemm& call, const void* first, const void* second, void* result, void* workspace) override {
        makeCurrent();
        gemm_->run(call, first, second, result, workspace);
    }

    void run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace) override {
        makeCurrent();
        if (convolution_) convolution_->run(call, image, kernel, features, workspace);
    }

    std::function<void()> capture(const std::function<void()>& work) override {
        makeCurrent();
        const std::lock_guard lock(captureMutex);
        check(cudaStreamBeginCapture(computeStream_.get(), cudaStreamCaptureModeThreadLocal), "capturing a graph");
        std::exception_ptr failure;
        try {
            work();
        } catch (...) {
            failure = std::current_exception();  // The capture must be ended, or the stream stays unusable.
        }
        cudaGraph_t captured = nullptr;
        const cudaError_t status = cudaStreamEndCapture(computeStream_.get(), &captured);
        const UniqueHandle<cudaGraph_t, cudaGraphDestroy> graph(captured);
        if (failure) {
            cudaGetLastError();
            std::rethrow_exception(failure);
        }
        check(status, "capturing a graph");
        const std::shared_ptr executable = createHandle<UniqueHandle<cudaGraphExec_t, cudaGraphExecDestroy>>(
            "building a graph", cudaGraphInstantiateWithFlags, captured, 0ULL);
        return
            [this, executable] { check(cudaGraphLaunch(executable.get(), computeStream_.get()), "launching a graph"); };
    }

private:
    /// CUDA's current device is per thread, and one thread may serve several GPUs in turn.
    void makeCurrent() const { check(cudaSetDevice(number_), "choosing a GPU"); }

    cudaStream_t streamOf(StreamId stream) const {
        return (stream == StreamId::Compute ? computeStream_ : uploadStream_).get();
    }

    /// Ignores the statuses, for the reason that HandleDeleter gives.
    void release(std::byte* memory, MemoryKind kind) const {
        cudaSetDevice(number_);
        for (const StreamId stream : {StreamId::Upload, StreamId::Compute}) cudaStreamSynchronize(streamOf(stream));
        const std::lock_guard lock(captureMutex);
        kind == MemoryKind::Pinned ? cudaFreeHost(memory) : cudaFree(memory);
    }

    int number_;
    cudaDeviceProp properties_ = selectSupportedGpu(number_);
    Stream computeStream_ = makeStream();
    Stream uploadStream_ = makeStream();
    std::unique_ptr<CublasLtGemm> gemm_ = std::make_unique<CublasLtGemm>(computeStream_.get());
    std::optional<CudnnConvolution> convolution_;
    std::optional<CudnnRnn> rnn_;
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
