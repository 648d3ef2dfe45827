#include "engine/backends/gpu/emulated_device.h"

#include <cstring>
#include <numeric>

#include "engine/backends/gpu/emulated_rnn.h"

namespace mantissa::gpu {
namespace {

constexpr size_t kWorkspaceBytes = 512;
/// The byte that fills uninitialised memory. All ones is a NaN in every floating-point storage.
constexpr int kPoison = 0xFF;

/// A thread block whose threads are the iterations of a loop.
struct HostBlock {
    Index index;
    void* shared;

    template <class Work>
    void forEachThread(const Work& work) const {
        for (Index thread = kThreadsPerBlock; thread-- > 0;) work(thread);
    }
};

/// Reads an operand, rounded to tf32 if tensor cores would round it.
double loadOperand(const void* address, Storage storage, ComputeType computeType, int64_t index) {
    const auto value = In{address, storage}.get<double>(static_cast<Index>(index));
    return computeType == ComputeType::Tf32 ? roundTo(value, kTf32) : value;
}

void store(void* address, Storage storage, const std::vector<double>& values) {
    const Out out(address, storage, formatOf(storage));
    for (Index i = 0; i < values.size(); ++i) out.set(i, values[i]);
}

void emulateGemm(const Gemm& call, const void* first, const void* second, void* result) {
    const auto unpacked = [&](const Gemm::Matrix& matrix, const void* address) {
        std::vector<double> values(call.batchCount * matrix.rows * matrix.columns);
        for (int64_t i = 0; i < std::ssize(values); ++i)
            values[i] = loadOperand(address, call.operands, call.computeType, i);
        return [matrix, values = std::move(values)](int64_t batch, int64_t row, int64_t column) {
            return values.at(batch * matrix.rows * matrix.columns +
                             (matrix.transposed ? row * matrix.rows + column : column * matrix.rows + row));
        };
    };
    const auto left = unpacked(call.first, first), right = unpacked(call.second, second);
    const int64_t depth = call.first.transposed ? call.first.rows : call.first.columns, rows = call.result.rows,
                  columns = call.result.columns;
    std::vector<double> sums(call.batchCount * rows * columns);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const int64_t batch = i / rows / columns;
        for (int64_t k = 0; k < depth; ++k) sums[i] += left(batch, i % rows, k) * right(batch, k, i / rows % columns);
    }
    store(result, call.computeType == ComputeType::Float64 ? Storage::Float64 : Storage::Float32, sums);
}

void emulateConvolution(const Convolution& call, const std::array<void*, 3>& addresses) {
    const std::array tensors{call.image, call.kernel, call.features};
    const size_t written = call.pass == Conv::Pass::ImageGradient ? 0 : call.pass == Conv::Pass::KernelGradient ? 1 : 2;
    std::array<std::vector<double>, 3> values;
    for (size_t t = 0; t < values.size(); ++t) {
        values[t].resize(elementCount(tensors[t].shapeInMemory()));
        for (int64_t i = 0; t != written && i < std::ssize(values[t]); ++i)
            values[t][i] = loadOperand(addresses[t], call.storage, call.computeType, i);
    }
    const auto offsetIn = [](const Convolution::Tensor& tensor, const std::array<int64_t, 4>& index) {
        return std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
    };
    const auto [count, filters, height, width] = call.features.sizes;
    for (int64_t output = 0; output < count * filters * height * width; ++output) {
        const int64_t n = output / (filters * height * width), k = output / (height * width) % filters,
                      p = output / width % height, q = output % width;
        for (int64_t tap = 0; tap < call.kernel.sizes[2] * call.kernel.sizes[3]; ++tap) {
            const int64_t r = tap / call.kernel.sizes[3], s = tap % call.kernel.sizes[3];
            const int64_t h = p * call.stride[0] + r * call.dilation[0] - call.padding[0],
                          w = q * call.stride[1] + s * call.dilation[1] - call.padding[1];
            if (h < 0 || h >= call.image.sizes[2] || w < 0 || w >= call.image.sizes[3]) continue;
            for (int64_t c = 0; c < call.image.sizes[1]; ++c) {
                const std::array at{offsetIn(call.image, {n, c, h, w}), offsetIn(call.kernel, {k, c, r, s}),
                                    offsetIn(call.features, {n, k, p, q})};
                values[written][at[written]] +=
                    values[(written + 1) % 3][at[(written + 1) % 3]] * values[(written + 2) % 3][at[(written + 2) % 3]];
            }
        }
    }
    store(addresses[written], call.storage, values[written]);
}

}  // namespace

BackendInfo EmulatedDevice::info() const {
    BackendInfo description{
        "gpu-emulator", "GPU emulator", "the GPU's kernels, run on the host", {kFloat64, kFloat32, kFloat16}};
    if (options_.ampere) description.nativeFormats.insert(description.nativeFormats.end(), {kBfloat16, kTf32});
    return description;
}

EmulatedDevice::Queue& EmulatedDevice::queueOf(StreamId stream) {
    if (captured_) throw std::logic_error("only launches and library calls can be captured");
    return queues_.at(static_cast<size_t>(stream));
}

void EmulatedDevice::enqueue(Job job) {
    if (captured_) return captured_->push_back(std::move(job));
    ++counts_.launches;
    queueOf(StreamId::Compute).jobs.push_back(std::move(job));
}

void EmulatedDevice::runUntil(const QueuePosition& position) {
    for (Queue& queue = *position.queue; queue.done < position.jobs; ++queue.done) {
        queue.jobs.front()();
        queue.jobs.pop_front();
    }
}

Device::Memory EmulatedDevice::allocate(size_t bytes, MemoryKind kind) {
    queueOf(StreamId::Compute);  // Throws during a capture.
    const size_t counted = kind == MemoryKind::OnDevice ? bytes : 0;
    if (bytesAllocated_ + counted > options_.memoryBytes)
        throw OutOfMemory(bytes, options_.memoryBytes - bytesAllocated_, options_.memoryBytes);
    auto* const start = static_cast<std::byte*>(operator new(bytes, std::align_val_t{kAlignment}));
    std::memset(start, kPoison, bytes);
    bytesAllocated_ += counted;
    return {start, [this, counted](std::byte* freed) {
                for (Queue& queue : queues_) runUntil({&queue, queue.done + queue.jobs.size()});
                bytesAllocated_ -= counted;
                operator delete(freed, std::align_val_t{kAlignment});
            }};
}

void EmulatedDevice::zero(std::byte* at, size_t bytes) {
    queueOf(StreamId::Compute).jobs.emplace_back([=] { std::memset(at, 0, bytes); });
}

void EmulatedDevice::copy(StreamId stream, std::byte* to, const std::byte* from, size_t bytes) {
    ++counts_.copies;
    queueOf(stream).jobs.emplace_back([=] { std::copy_n(from, bytes, to); });
}

Device::Event EmulatedDevice::recordEvent(StreamId stream) {
    Queue& queue = queueOf(stream);
    return std::make_shared<QueuePosition>(QueuePosition{&queue, queue.done + queue.jobs.size()});
}

void EmulatedDevice::streamWaitEvent(StreamId stream, const Event& event) {
    queueOf(stream).jobs.emplace_back(
        [position = *static_cast<const QueuePosition*>(event.get())] { runUntil(position); });
}

void EmulatedDevice::synchronizeEvent(const Event& event) {
    const Queue& work = queueOf(StreamId::Compute);
    const bool wasBusy = !work.jobs.empty();
    runUntil(*static_cast<const QueuePosition*>(event.get()));
    counts_.stalls += wasBusy && work.jobs.empty() ? 1 : 0;
}

void EmulatedDevice::launch(const Kernel& kernel, Index blocks, const double* skipFlag) {
    enqueue([=] {
        if (skipFlag != nullptr && *skipFlag != 0) return;
        alignas(double) std::array<std::byte, kSharedBytes> shared{};
        for (Index block = blocks; block-- > 0;) {
            shared.fill(std::byte{kPoison});
            std::visit([&](const auto& launchable) { launchable.run(HostBlock{block, shared.data()}); }, kernel);
        }
    });
}

std::optional<size_t> EmulatedDevice::prepare(const Gemm&) {
    return options_.libraries ? std::optional(kWorkspaceBytes) : std::nullopt;
}

std::optional<size_t> EmulatedDevice::prepare(const Convolution&) {
    return prepare(Gemm{});
}

std::optional<RnnCall::MemoryLayout> EmulatedDevice::prepare(const RnnCall& call) {
    return options_.libraries ? std::optional(emulatedRnnLayout(call, kWorkspaceBytes)) : std::nullopt;
}

void EmulatedDevice::run(const RnnCall& call, const RnnCall::Tensors& tensors) {
    ++counts_.recurrences;
    enqueue([=] {
        std::memset(tensors.workspace, kPoison, kWorkspaceBytes);
        emulateRnn(call, tensors);
    });
}

void EmulatedDevice::run(const Gemm& call, const void* first, const void* second, void* result, void* workspace) {
    enqueue([=] {
        std::memset(workspace, kPoison, kWorkspaceBytes);
        emulateGemm(call, first, second, result);
    });
}

void EmulatedDevice::run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) {
    enqueue([=] {
        std::memset(workspace, kPoison, kWorkspaceBytes);
        emulateConvolution(call, {image, kernel, features});
    });
}

std::function<void()> EmulatedDevice::capture(const std::function<void()>& work) {
    captured_.emplace();
    work();
    const auto graph =
        std::make_shared<const std::vector<Job>>(std::exchange(captured_, std::nullopt).value_or(std::vector<Job>{}));
    return [this, graph] {
        ++counts_.replays;
        queueOf(StreamId::Compute).jobs.emplace_back([graph] {
            for (const Job& job : *graph) job();
        });
    };
}

}  // namespace mantissa::gpu
