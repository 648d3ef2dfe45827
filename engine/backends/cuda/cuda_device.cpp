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

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

/// Freeing memory or a library's handle waits for the whole GPU, which must not happen while another thread is
/// capturing.
std::mutex captureTurn;

std::string describeVersion(int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

int driverVersion() {
    int version = 0;
    check(cudaDriverGetVersion(&version), "asking for the driver's version");
    return version;
}

/// The runtime knows only which CUDA a driver is for, and that stays the same through its updates.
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

/// It becomes the thread's own, so that streams and handles are made on it.
cudaDeviceProp usableGpu(int number) {
    constexpr int kOldest = 75;
    cudaDeviceProp gpu{};
    check(cudaGetDeviceProperties(&gpu, number), "looking for a GPU");
    check(cudaSetDevice(number), "choosing a GPU");
    if (10 * gpu.major + gpu.minor < kOldest)
        refuse("the {} has compute capability {}.{}, and 7.5 is the least that is supported.", gpu.name, gpu.major,
               gpu.minor);
    return gpu;
}

Stream makeStream() {
    return created<Stream>("making a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
}

class CudaDevice final : public gpu::Device {
public:
    explicit CudaDevice(int number) : number_(number % countGpus()) {
        const char* const wish = std::getenv("MANTISSA_CUDNN");
        const std::string_view uses = wish == nullptr ? "" : wish;
        if (uses != "off") convolutions_.emplace(work_.get());
        if (uses != "off" && uses != "convolutions") recurrences_.emplace(work_.get());
    }

    CudaDevice(const CudaDevice&) = delete;
    CudaDevice& operator=(const CudaDevice&) = delete;

    ~CudaDevice() override {
        const std::lock_guard turn(captureTurn);
        cudaSetDevice(number_);
        recurrences_.reset();
        convolutions_.reset();
        products_.reset();
    }

    BackendInfo info() const override {
        BackendInfo about{"cuda", "GPU (CUDA)", gpu_.name, {kFloat64, kFloat32, kFloat16}};
        if (gpu_.major >= 8) about.nativeFormats.insert(about.nativeFormats.end(), {kBfloat16, kTf32});
        about.details = {
            {"compute capability", fmt::format("{}.{}", gpu_.major, gpu_.minor)},
            {"driver", describeDriver()},
            {"CUDA", describeVersion(CUDART_VERSION)},
            {"cuBLASLt", std::to_string(cublasLtGetVersion())},
            {"cuDNN",
             convolutions_ ? fmt::format("{}{}", cudnnGetVersion(), recurrences_ ? "" : ", for convolutions") : "off"}};
        return about;
    }

    Memory allocate(size_t bytes, Place place) override {
        select();
        const std::lock_guard turn(captureTurn);
        void* start = nullptr;
        const cudaError_t status = place == Place::Pinned ? cudaMallocHost(&start, bytes) : cudaMalloc(&start, bytes);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError();
            if (place == Place::Pinned) throw std::bad_alloc();
            size_t free = 0, total = 0;
            check(cudaMemGetInfo(&free, &total), "asking for free memory");
            throw gpu::OutOfMemory(bytes, free, total);
        }
        check(status, "allocating memory");
        return {static_cast<std::byte*>(start), [this, place](std::byte* freed) { release(freed, place); }};
    }

    void zero(std::byte* at, size_t bytes) override {
        select();
        check(cudaMemsetAsync(at, 0, bytes, work_.get()), "clearing memory");
    }

    void copy(Lane lane, std::byte* to, const std::byte* from, size_t bytes) override {
        select();
        if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streamOf(lane)), "a copy");
    }

    Mark mark(Lane lane) override {
        select();
        auto event = created<Owned<cudaEvent_t, cudaEventDestroy>>("making an event", cudaEventCreateWithFlags,
                                                                   cudaEventDisableTiming);
        check(cudaEventRecord(event.get(), streamOf(lane)), "recording an event");
        return event;
    }

    void follow(Lane lane, const Mark& mark) override {
        select();
        check(cudaStreamWaitEvent(streamOf(lane), static_cast<cudaEvent_t>(mark.get()), 0), "ordering two streams");
    }

    void await(const Mark& mark) override {
        select();
        check(cudaEventSynchronize(static_cast<cudaEvent_t>(mark.get())), "the work that was queued");
    }

    void launch(const gpu::Kernel& kernel, gpu::Index blocks, const double* gate) override {
        select();
        check(cuda::launch(kernel, blocks, gate, work_.get()), "launching a kernel");
    }

    std::optional<size_t> prepare(const gpu::Gemm& call) override {
        select();
        return products_->prepare(call);
    }

    std::optional<gpu::RnnCall::Needs> prepare(const gpu::RnnCall& call) override {
        select();
        return recurrences_ ? recurrences_->prepare(call) : std::nullopt;
    }

    void run(const gpu::RnnCall& call, const gpu::RnnCall::Tensors& tensors) override {
        select();
        if (recurrences_) recurrences_->run(call, tensors);
    }

    std::optional<size_t> prepare(const gpu::Convolution& call) override {
        select();
        return convolutions_ ? convolutions_->prepare(call) : std::nullopt;
    }

    void run(const gpu::Gemm& call, const void* first, const void* second, void* result, void* workspace) override {
        select();
        products_->run(call, first, second, result, workspace);
    }

    void run(const gpu::Convolution& call, void* image, void* kernel, void* features, void* workspace) override {
        select();
        if (convolutions_) convolutions_->run(call, image, kernel, features, workspace);
    }

    std::function<void()> capture(const std::function<void()>& work) override {
        select();
        const std::lock_guard turn(captureTurn);
        check(cudaStreamBeginCapture(work_.get(), cudaStreamCaptureModeThreadLocal), "capturing a graph");
        std::exception_ptr failure;
        try {
            work();
        } catch (...) {
            failure = std::current_exception();  // The stream is no use until the capture has ended.
        }
        cudaGraph_t captured = nullptr;
        const cudaError_t status = cudaStreamEndCapture(work_.get(), &captured);
        const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
        if (failure) {
            cudaGetLastError();
            std::rethrow_exception(failure);
        }
        check(status, "capturing a graph");
        const std::shared_ptr executable = created<Owned<cudaGraphExec_t, cudaGraphExecDestroy>>(
            "building a graph", cudaGraphInstantiateWithFlags, captured, 0ULL);
        return [this, executable] { check(cudaGraphLaunch(executable.get(), work_.get()), "launching a graph"); };
    }

private:
    /// CUDA keeps the choice for each thread, and one thread may serve several GPUs in turn.
    void select() const { check(cudaSetDevice(number_), "choosing a GPU"); }

    cudaStream_t streamOf(Lane lane) const { return (lane == Lane::Work ? work_ : upload_).get(); }

    /// See Destroyer for why no status is looked at.
    void release(std::byte* memory, Place place) const {
        cudaSetDevice(number_);
        for (const Lane lane : {Lane::Upload, Lane::Work}) cudaStreamSynchronize(streamOf(lane));
        const std::lock_guard turn(captureTurn);
        place == Place::Pinned ? cudaFreeHost(memory) : cudaFree(memory);
    }

    int number_;
    cudaDeviceProp gpu_ = usableGpu(number_);
    Stream work_ = makeStream();
    Stream upload_ = makeStream();
    std::unique_ptr<Products> products_ = std::make_unique<Products>(work_.get());
    std::optional<Convolutions> convolutions_;
    std::optional<Recurrences> recurrences_;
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
