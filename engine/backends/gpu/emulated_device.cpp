#include "engine/backends/gpu/emulated_device.h"

#include <cstring>
#include <numeric>

#include "engine/backends/gpu/emulated_block.h"
#include "engine/backends/gpu/emulated_communicator.h"

namespace mantissa::gpu {
namespace {

constexpr size_t kWorkspaceBytes = 512;
/// The byte that fills uninitialised memory. All ones is a NaN in every floating-point storage.
constexpr int kPoison = 0xFF;

/// Reads an operand, rounded to tf32 if tensor cores would round it.
double loadOperand(const void* address, Storage storage, ComputeType computeType, int64_t index) {
    const auto value = In{address, storage}.get<double>(static_cast<Index>(index));
    return computeType == ComputeType::Tf32 ? roundTo(value, kTf32) : value;
}

Out resultAt(void* address, Storage storage) {
    return {{address, storage}, Rounder(formatOf(storage))};
}

void emulateGemm(const Gemm& call, const Gemm::Tensors& tensors) {
    const auto unpacked = [&](const Gemm::Matrix& matrix, const void* address) {
        std::vector<double> values(call.batchCount * matrix.rows * matrix.columns);
        for (int64_t i = 0; i < std::ssize(values); ++i)
            values[i] = loadOperand(address, call.operands, call.computeType,
                                    i / matrix.rows * matrix.leadingDimension + i % matrix.rows);
        return [matrix, values = std::move(values)](int64_t batch, int64_t row, int64_t column) {
            return values.at(batch * matrix.rows * matrix.columns +
                             (matrix.transposed ? row * matrix.rows + column : column * matrix.rows + row));
        };
    };
    const auto left = unpacked(call.first, tensors.first), right = unpacked(call.second, tensors.second);
    const int64_t depth = call.first.transposed ? call.first.rows : call.first.columns, rows = call.result.rows,
                  columns = call.result.columns;
    const In bias{call.addsBias ? tensors.bias : nullptr, call.resultStorage};
    const Out result = resultAt(tensors.result, call.resultStorage);
    for (int64_t i = 0; i < call.batchCount * rows * columns; ++i) {
        const int64_t batch = i / rows / columns;
        double sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += left(batch, i % rows, k) * right(batch, k, i / rows % columns);
        if (call.computeType != ComputeType::Float64) sum = static_cast<float>(sum);
        result.set(i / rows * call.result.leadingDimension + i % rows, sum + bias.getOr(i % rows, 0.0));
    }
}

void emulateConvolution(const Convolution& call, const std::array<void*, 3>& addresses) {
    const std::array tensors{call.image, call.kernel, call.features};
    const std::array storages{call.storage, call.storage, call.featureStorage};
    const size_t written = call.pass == Conv::Pass::ImageGradient ? 0 : call.pass == Conv::Pass::KernelGradient ? 1 : 2;
    std::array<std::vector<double>, 3> values;
    for (size_t t = 0; t < values.size(); ++t) {
        values[t].resize(elementCount(tensors[t].shapeInMemory()));
        for (int64_t i = 0; t != written && i < std::ssize(values[t]); ++i)
            values[t][i] = loadOperand(addresses[t], storages[t], call.computeType, i);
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
    const Out result = resultAt(addresses[written], storages[written]);
    for (Index i = 0; i < values[written].size(); ++i) result.set(i, values[written][i]);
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

void EmulatedDevice::launch(const Kernel& kernel, const double* skipFlag) {
    std::visit(
        [&]<class Launchable>(const Launchable& launchable) {
            enqueue([=, this] {
                if (skipFlag != nullptr && *skipFlag != 0) return;
                std::vector<Vector> shared(Launchable::kSharedBytes / sizeof(Vector) + 1);
                for (Index block = launchable.blocks(); block-- > 0;) {
                    std::memset(shared.data(), kPoison, Launchable::kSharedBytes);
                    launchable.run(EmulatedBlock{block, shared.data(), arrivals_.data()});
                }
            });
        },
        kernel);
}

std::optional<size_t> EmulatedDevice::prepare(const Gemm&) {
    return options_.libraries ? std::optional(kWorkspaceBytes) : std::nullopt;
}

std::optional<size_t> EmulatedDevice::prepare(const Convolution&) {
    return prepare(Gemm{});
}

void EmulatedDevice::run(const Gemm& call, const Gemm::Tensors& tensors) {
    counts_.libraryCalls += captured_ ? 0 : 1;
    enqueue([=] {
        std::memset(tensors.workspace, kPoison, kWorkspaceBytes);
        emulateGemm(call, tensors);
    });
}

void EmulatedDevice::run(const Convolution& call, void* image, void* kernel, void* features, void* workspace) {
    counts_.libraryCalls += captured_ ? 0 : 1;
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

std::unique_ptr<Communicator> EmulatedDevice::makeCommunicator() {
    return options_.libraries ? makeEmulatedCommunicator(*this) : nullptr;
}

}  // namespace mantissa::gpu
