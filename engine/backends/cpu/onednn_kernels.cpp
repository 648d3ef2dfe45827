// Convolution, and optionally MatMul, by oneDNN, which only accumulates into float32. The epilogue (bias, rounding and
// activation) is ours: oneDNN's fused post-ops would not round where the plan says, and its ReLU swallows NaN.

#include <stdexcept>

#include "engine/backends/cpu/half_conversions.h"
#include "engine/backends/cpu/kernel_factory.h"
#include "engine/backends/cpu/onednn.h"
#include "engine/backends/cpu/per_channel.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// A tensor with its axes in the order that oneDNN gives them.
struct Operand {
    TensorId id;
    Storage storage;
    Shape sizes, strides;

    Layout plainLayout(DataType type) const { return {sizes, type, strides}; }
    Layout anyLayout(DataType type) const { return {sizes, type, dnnl::memory::format_tag::any}; }
};

Operand matrix(const std::vector<TensorType>& tensors, TensorId id, bool transposed) {
    const int64_t columns = tensors[id].shape.back(), rows = tensors[id].size() / columns;
    if (transposed) return {id, tensors[id].storage, {columns, rows}, {1, columns}};
    return {id, tensors[id].storage, {rows, columns}, {columns, 1}};
}

Operand images(const std::vector<TensorType>& tensors, TensorId id, int64_t chunks) {
    const Shape& s = tensors[id].shape;
    return {id, tensors[id].storage, {s[0] / chunks, s[3], s[1], s[2]}, {s[1] * s[2] * s[3], 1, s[2] * s[3], s[3]}};
}

Operand filters(const std::vector<TensorType>& tensors, TensorId id, int64_t groups) {
    const Shape& s = tensors[id].shape;
    Operand operand{
        id, tensors[id].storage, {s[3] / groups, s[2], s[0], s[1]}, {1, s[3], s[1] * s[2] * s[3], s[2] * s[3]}};
    if (groups > 1) {
        operand.sizes = withBatch(groups, operand.sizes);
        operand.strides = withBatch(s[3] / groups, operand.strides);
    }
    return operand;
}

/// oneDNN's bfloat16 kernels reduce in pairs or blocks. They pad an odd or short reduction with whatever lies next in
/// memory, times zero, which lets a NaN in one pixel or row spread to its neighbour. So a reduction over an odd number
/// of terms, or fewer than eight, runs in float32.
bool isBfloat16ReductionSafe(int64_t terms) {
    return terms % 2 == 0 && terms >= 8;
}

/// Works around a bug: under AVX2, oneDNN 2.6 gets the weight gradient of a strided 1 x 1 convolution wrong if there
/// are fewer than eight input channels. The faulty implementation needs a blocked layout, so asking for the plain
/// layout avoids it.
bool needsPlainKernel(const Conv& op, const Shape& kernel) {
    constexpr int64_t kChannelsPerVector = 8;
    return op.pass == Conv::Pass::KernelGradient && kernel[0] * kernel[1] == 1 && kernel[2] < kChannelsPerVector &&
           op.window.rows.stride * op.window.columns.stride > 1;
}

struct PrimitiveChoice {
    Primitive primitive;
    DataType type;  // The data type of the primitive's inputs.
};

/// Tries bfloat16 if both inputs are stored so and that is safe, and then float32, which oneDNN always supports.
template <class Make>
PrimitiveChoice choosePrimitive(const Operand& first, const Operand& second, bool isBfloat16Safe, const Make& make) {
    const bool isBfloat16 = first.storage == Storage::Bfloat16 && second.storage == Storage::Bfloat16;
    for (const DataType type : {DataType::bf16, DataType::f32}) {
        if (type == DataType::bf16 && !(isBfloat16 && isBfloat16Safe && hasNativeBfloat16())) continue;
        if (const std::optional<Primitive> primitive = make(type)) return {*primitive, type};
    }
    throw std::runtime_error("oneDNN has no kernel for one of this model's products");
}

/// Runs a primitive, with the reorders that bring its inputs to the layouts that it chose and its output back.
class PrimitiveRunner {
public:
    PrimitiveRunner(OneDnn& oneDnn, const PrimitiveChoice& choice, const std::array<Operand, 3>& operands)
        : oneDnn_(&oneDnn), primitive_(choice.primitive.primitive) {
        const Primitive& chosen = choice.primitive;
        const std::array wanted{chosen.layouts.first, chosen.layouts.second};
        for (size_t i = 0; i < wanted.size(); ++i) {
            const Operand& operand = operands[i];
            const bool needsUpcast = choice.type == DataType::f32 && operand.storage != Storage::Float32;
            const Layout plainLayout = operand.plainLayout(choice.type);
            const dnnl::memory input = needsUpcast ? inWorkspace(plainLayout) : inTensor(plainLayout, operand.id);
            if (needsUpcast) upcasts_.at(i).push_back({operand, input});
            const bool fits = input.get_desc() == wanted[i];
            arguments_[chosen.arguments[i]] = fits ? input : inWorkspace(wanted[i]);
            if (!fits) inputReorders_.at(i).emplace_back(input, arguments_[chosen.arguments[i]]);
        }
        const Operand& result = operands[2];
        const Layout plainLayout = result.plainLayout(DataType::f32);
        accumulators_ =
            result.storage == Storage::Float32 ? inTensor(plainLayout, result.id) : inWorkspace(plainLayout);
        const bool fits = plainLayout == chosen.layouts.result;
        arguments_[chosen.arguments[2]] = fits ? accumulators_ : inWorkspace(chosen.layouts.result);
        if (!fits) outputReorders_.emplace_back(arguments_[chosen.arguments[2]], accumulators_);
        arguments_[DNNL_ARG_SCRATCHPAD] = inWorkspace(chosen.scratchpad);
        oneDnn.reserveWorkspace(workspaceBytes_);
    }

    void prepareSecondInput(Addresses at) {
        bind(at);
        prepareInput(1, at);
    }

    /// Uses the second input as prepareSecondInput() left it. Returns the unrounded accumulators, which are in the
    /// result tensor itself if that is stored as float32.
    float* run(Addresses at) {
        bind(at);
        prepareInput(0, at);
        primitive_.execute(oneDnn_->stream(), arguments_);
        for (Reorder& step : outputReorders_) step.reorder.execute(oneDnn_->stream(), step.from, step.to);
        oneDnn_->stream().wait();
        return static_cast<float*>(accumulators_.get_data_handle());
    }

private:
    struct Reorder {
        dnnl::memory from, to;
        dnnl::reorder reorder;

        Reorder(const dnnl::memory& source, const dnnl::memory& target) : from(source), to(target), reorder(from, to) {}
    };

    /// A conversion of a 16-bit input to float32. oneDNN's reorder is slow on processors without instructions for the
    /// format.
    struct Upcast {
        Operand from;
        dnnl::memory to;
    };

    void bind(Addresses at) {
        for (const auto& [memory, id] : tensors_) memory.set_data_handle(at[id]);
        for (const auto& [memory, offset] : temporaries_) memory.set_data_handle(oneDnn_->workspace() + offset);
    }

    void prepareInput(size_t operand, Addresses at) {
        for (const Upcast& item : upcasts_.at(operand)) {
            auto* const to = static_cast<float*>(item.to.get_data_handle());
            parallelRanges(elementCount(item.from.sizes), 4 * kBlock, [&](int64_t, Range range) {
                widen(item.from.storage, at[item.from.id] + 2 * range.first, to + range.first, range.count);
            });
        }
        for (Reorder& step : inputReorders_.at(operand)) step.reorder.execute(oneDnn_->stream(), step.from, step.to);
    }

    dnnl::memory inTensor(const Layout& layout, TensorId id) {
        return tensors_.emplace_back(dnnl::memory(layout, oneDnn_->engine(), DNNL_MEMORY_NONE), id).first;
    }

    dnnl::memory inWorkspace(const Layout& layout) {
        constexpr size_t kPage = 4096;
        temporaries_.emplace_back(dnnl::memory(layout, oneDnn_->engine(), DNNL_MEMORY_NONE), workspaceBytes_);
        workspaceBytes_ += (layout.get_size() + kPage - 1) / kPage * kPage;
        return temporaries_.back().first;
    }

    OneDnn* oneDnn_;
    dnnl::primitive primitive_;
    std::unordered_map<int, dnnl::memory> arguments_;
    std::vector<std::pair<dnnl::memory, TensorId>> tensors_;
    std::vector<std::pair<dnnl::memory, size_t>> temporaries_;
    size_t workspaceBytes_ = 0;
    std::array<std::vector<Upcast>, 2> upcasts_;
    std::array<std::vector<Reorder>, 2> inputReorders_;
    std::vector<Reorder> outputReorders_;
    dnnl::memory accumulators_;
};

/// How far a tensor's address advances from one chunk of the batch to the next.
struct ChunkStride {
    TensorId id;
    int64_t bytes;
};

/// Runs the primitive on each of `chunks` equal chunks of the batch, and applies bias, rounding and activation to each.
Executable withEpilogue(PrimitiveRunner runner, const FloatAccessor& bias, const ElementFunction& activation,
                        const FloatAccessor& y, int64_t chunks = 1, const std::vector<ChunkStride>& strides = {}) {
    const int64_t channels = bias.exists() ? bias.size() : 1, size = y.size() / chunks;
    return [=, runner = std::move(runner), biases = ChannelStrip(channels), tiling = ChannelTiling(channels),
            chunkAddresses = std::vector<std::byte*>()](Addresses at) mutable {
        const float* const values = readChannels(bias, at, channels, 0);
        const float* const biasStrip = bias.exists() ? biases.fill([&](int64_t c) { return values[c]; }) : nullptr;
        runner.prepareSecondInput(at);
        chunkAddresses.assign(at.begin(), at.end());
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
            float* const sums = runner.run(chunkAddresses);
            for (const auto& [id, bytes] : strides) chunkAddresses[id] += bytes;
            if (!bias.exists() && activation.isIdentity() && !y.rounds()) continue;
            tiling.forEachTile(size, [&](int64_t, Range range) {
                float* const block = sums + range.first;
                if (biasStrip != nullptr)
                    tiling.forEach(range.count, [=](int64_t i, int64_t c) { block[i] += biasStrip[c]; });
                y.write(at, {chunk * size + range.first, range.count}, block, activation);
            });
        }
    };
}

/// The number of chunks to split the batch into, so that the float32 temporaries of a 16-bit convolution stay in the
/// cache.
int64_t batchChunksFor(const Conv& op, const std::vector<TensorType>& tensors) {
    constexpr int64_t kTargetElementsPerThread = 1 << 17;
    const TensorType &image = tensors[op.image], &features = tensors[op.features];
    if (op.pass == Conv::Pass::KernelGradient || tensors[op.result()].storage == Storage::Float32) return 1;
    const int64_t images = image.shape[0], elementsPerImage = std::max(image.size(), features.size()) / images;
    // The weights are read again for each chunk.
    const int64_t wanted = std::max(kTargetElementsPerThread * threadCount(), 4 * tensors[op.kernel].size());
    int64_t chunkSize = std::min(images, std::max(threadCount(), wanted / elementsPerImage));
    while (images % chunkSize != 0) ++chunkSize;
    return images / chunkSize;
}

}  // namespace

Executable KernelFactory::oneDnnKernel(const MatMul& op) const {
    const Operand a = matrix(tensors_, op.a, op.transposeA), b = matrix(tensors_, op.b, op.transposeB),
                  y = matrix(tensors_, op.y, false);
    const PrimitiveChoice choice = choosePrimitive(a, b, isBfloat16ReductionSafe(a.sizes[1]), [&](DataType type) {
        return oneDnn_.matMul({a.plainLayout(type), b.plainLayout(type), y.plainLayout(DataType::f32)});
    });
    return withEpilogue(PrimitiveRunner(oneDnn_, choice, {a, b, y}), accessor(op.bias), op.activation, accessor(op.y));
}

Executable KernelFactory::oneDnnKernel(const Conv& op) const {
    const int64_t chunks = batchChunksFor(op, tensors_);
    const auto strideOf = [&](TensorId id) {
        return ChunkStride{id, static_cast<int64_t>(tensors_[id].bytes()) / chunks};
    };
    const Operand image = images(tensors_, op.image, chunks), features = images(tensors_, op.features, chunks),
                  kernel = filters(tensors_, op.kernel, op.groups);
    const std::array operands = op.pass == Conv::Pass::Forward         ? std::array{image, kernel, features}
                                : op.pass == Conv::Pass::ImageGradient ? std::array{features, kernel, image}
                                                                       : std::array{features, image, kernel};
    // Works around a bug: oneDNN 2.6's bfloat16 weight gradient is wrong for an image that is narrower than the stride,
    // so that case runs in float32.
    const bool isBfloat16Safe = op.pass == Conv::Pass::KernelGradient
                                    ? shape(op.image)[2] >= op.window.columns.stride
                                    : isBfloat16ReductionSafe(operands[0].sizes[1] / op.groups);
    const PrimitiveChoice choice = choosePrimitive(operands[0], operands[1], isBfloat16Safe, [&](DataType type) {
        const auto typeOf = [&](const Operand& operand) { return operand.id == op.result() ? DataType::f32 : type; };
        const Layout weights = needsPlainKernel(op, shape(op.kernel)) ? kernel.plainLayout(typeOf(kernel))
                                                                      : kernel.anyLayout(typeOf(kernel));
        return oneDnn_.convolution(op, image.plainLayout(typeOf(image)), weights,
                                   features.plainLayout(typeOf(features)));
    });
    return withEpilogue(PrimitiveRunner(oneDnn_, choice, operands), accessor(op.bias), op.activation,
                        accessor(op.result()), chunks, {strideOf(op.image), strideOf(op.features)});
}

}  // namespace mantissa::cpu
