// oneDNN sums the products in float32. Bias, rounding and activation are ours, so that they round where the plan says.

#include <stdexcept>

#include "engine/backends/cpu/channels.h"
#include "engine/backends/cpu/conversions.h"
#include "engine/backends/cpu/kernel_maker.h"
#include "engine/backends/cpu/onednn.h"
#include "engine/backends/cpu/simd.h"

namespace mantissa::cpu {
namespace {

/// A tensor with its axes in the order that oneDNN gives them.
struct Operand {
    TensorId id;
    Storage storage;
    Shape sizes, strides;

    Layout plain(DataType type) const { return {sizes, type, strides}; }
    Layout free(DataType type) const { return {sizes, type, dnnl::memory::format_tag::any}; }
};

Operand matrix(const std::vector<TensorType>& tensors, TensorId id, bool transposed) {
    const int64_t columns = tensors[id].shape.back(), rows = tensors[id].size() / columns;
    if (transposed) return {id, tensors[id].storage, {columns, rows}, {1, columns}};
    return {id, tensors[id].storage, {rows, columns}, {columns, 1}};
}

Operand images(const std::vector<TensorType>& tensors, TensorId id, int64_t runs) {
    const Shape& s = tensors[id].shape;
    return {id, tensors[id].storage, {s[0] / runs, s[3], s[1], s[2]}, {s[1] * s[2] * s[3], 1, s[2] * s[3], s[3]}};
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

/// bfloat16 kernels take the terms of a sum in pairs or blocks. They fill up an odd or short sum with whatever lies
/// next in memory, times zero, which lets a NaN in one pixel or row spoil its neighbour.
bool sumsInPairsSafely(int64_t terms) {
    return terms % 2 == 0 && terms >= 8;
}

/// Under AVX2, oneDNN 2.6 gets the gradient of a strided 1 x 1 kernel wrong if its channels do not fill a vector. That
/// code takes only a layout of its own.
bool needsPlainKernel(const Conv& op, const Shape& kernel) {
    constexpr int64_t kChannelsInAVector = 8;
    return op.pass == Conv::Pass::KernelGradient && kernel[0] * kernel[1] == 1 && kernel[2] < kChannelsInAVector &&
           op.window.rows.stride * op.window.columns.stride > 1;
}

struct Choice {
    Primitive primitive;
    DataType type;  // Of its operands.
};

/// Tries the operands' own type, then float32, which the library always has.
template <class Make>
Choice choosePrimitive(const Operand& first, const Operand& second, bool ownTypeIsSafe, const Make& make) {
    const bool isBfloat16 = first.storage == Storage::Bfloat16 && second.storage == Storage::Bfloat16;
    for (const DataType type : {DataType::bf16, DataType::f32}) {
        if (type == DataType::bf16 && !(isBfloat16 && ownTypeIsSafe && hasNativeBfloat16())) continue;
        if (const std::optional<Primitive> primitive = make(type)) return {*primitive, type};
    }
    throw std::runtime_error("oneDNN has no kernel for one of this model's products");
}

/// A primitive, and the copies that bring its operands to the layouts that it chose and its result back.
class Product {
public:
    Product(OneDnn& library, const Choice& choice, const std::array<Operand, 3>& operands)
        : library_(&library), primitive_(choice.primitive.primitive) {
        const Primitive& chosen = choice.primitive;
        const std::array wanted{chosen.layouts.first, chosen.layouts.second};
        for (size_t i = 0; i < wanted.size(); ++i) {
            const Operand& operand = operands[i];
            const bool widens = choice.type == DataType::f32 && operand.storage != Storage::Float32;
            const Layout plain = operand.plain(choice.type);
            const dnnl::memory given = widens ? inWorkspace(plain) : inTensor(plain, operand.id);
            if (widens) widenings_.at(i).push_back({operand, given});
            const bool fits = given.get_desc() == wanted[i];
            arguments_[chosen.arguments[i]] = fits ? given : inWorkspace(wanted[i]);
            if (!fits) before_.at(i).emplace_back(given, arguments_[chosen.arguments[i]]);
        }
        const Operand& result = operands[2];
        const Layout plain = result.plain(DataType::f32);
        sums_ = result.storage == Storage::Float32 ? inTensor(plain, result.id) : inWorkspace(plain);
        const bool fits = plain == chosen.layouts.result;
        arguments_[chosen.arguments[2]] = fits ? sums_ : inWorkspace(chosen.layouts.result);
        if (!fits) after_.emplace_back(arguments_[chosen.arguments[2]], sums_);
        arguments_[DNNL_ARG_SCRATCHPAD] = inWorkspace(chosen.scratchpad);
        library.reserveWorkspace(workspaceBytes_);
    }

    void arrangeSecond(Addresses at) {
        bind(at);
        arrange(1, at);
    }

    /// With the second operand as it was arranged. Returns the unrounded sums, which lie in the result itself if that
    /// is stored as float32.
    float* run(Addresses at) {
        bind(at);
        arrange(0, at);
        primitive_.execute(library_->stream(), arguments_);
        for (Copy& copy : after_) copy.reorder.execute(library_->stream(), copy.from, copy.to);
        library_->stream().wait();
        return static_cast<float*>(sums_.get_data_handle());
    }

private:
    struct Copy {
        dnnl::memory from, to;
        dnnl::reorder reorder;

        Copy(const dnnl::memory& source, const dnnl::memory& target) : from(source), to(target), reorder(from, to) {}
    };

    /// The library's own is slow without the format's instructions.
    struct Widening {
        Operand from;
        dnnl::memory to;
    };

    void bind(Addresses at) {
        for (const auto& [memory, id] : tensors_) memory.set_data_handle(at[id]);
        for (const auto& [memory, offset] : temporaries_) memory.set_data_handle(library_->workspace() + offset);
    }

    void arrange(size_t operand, Addresses at) {
        for (const Widening& each : widenings_.at(operand)) {
            auto* const to = static_cast<float*>(each.to.get_data_handle());
            parallelRanges(elementCount(each.from.sizes), 4 * kBlock, [&](int64_t, Range range) {
                widen(each.from.storage, at[each.from.id] + 2 * range.first, to + range.first, range.count);
            });
        }
        for (Copy& copy : before_.at(operand)) copy.reorder.execute(library_->stream(), copy.from, copy.to);
    }

    dnnl::memory inTensor(const Layout& layout, TensorId id) {
        return tensors_.emplace_back(dnnl::memory(layout, library_->engine(), DNNL_MEMORY_NONE), id).first;
    }

    dnnl::memory inWorkspace(const Layout& layout) {
        constexpr size_t kPage = 4096;
        temporaries_.emplace_back(dnnl::memory(layout, library_->engine(), DNNL_MEMORY_NONE), workspaceBytes_);
        workspaceBytes_ += (layout.get_size() + kPage - 1) / kPage * kPage;
        return temporaries_.back().first;
    }

    OneDnn* library_;
    dnnl::primitive primitive_;
    std::unordered_map<int, dnnl::memory> arguments_;
    std::vector<std::pair<dnnl::memory, TensorId>> tensors_;
    std::vector<std::pair<dnnl::memory, size_t>> temporaries_;
    size_t workspaceBytes_ = 0;
    std::array<std::vector<Widening>, 2> widenings_;
    std::array<std::vector<Copy>, 2> before_;
    std::vector<Copy> after_;
    dnnl::memory sums_;
};

/// How a tensor's address moves from one run of a product to the next.
struct Stride {
    TensorId id;
    int64_t bytes;
};

/// The product makes a part of y in each of so many runs.
Executable finishing(Product product, const FloatPort& bias, const ElementFunction& then, const FloatPort& y,
                     int64_t runs = 1, const std::vector<Stride>& strides = {}) {
    const int64_t channels = bias.exists() ? bias.size() : 1, size = y.size() / runs;
    return [=, product = std::move(product), biases = ChannelStrip(channels), tiling = Tiling(channels),
            moved = std::vector<std::byte*>()](Addresses at) mutable {
        const float* const values = readChannels(bias, at, channels, 0);
        const float* const added = bias.exists() ? biases.fill([&](int64_t c) { return values[c]; }) : nullptr;
        product.arrangeSecond(at);
        moved.assign(at.begin(), at.end());
        for (int64_t run = 0; run < runs; ++run) {
            float* const sums = product.run(moved);
            for (const auto& [id, bytes] : strides) moved[id] += bytes;
            if (!bias.exists() && then.isIdentity() && !y.rounds()) continue;
            tiling.forEachTile(size, [&](int64_t, Range range) {
                float* const block = sums + range.first;
                if (added != nullptr) tiling.forEach(range.count, [=](int64_t i, int64_t c) { block[i] += added[c]; });
                y.write(at, {run * size + range.first, range.count}, block, then);
            });
        }
    };
}

/// A few images at a time, where there are copies in float32 that would otherwise leave the cache.
int64_t runsFor(const Conv& op, const std::vector<TensorType>& tensors) {
    constexpr int64_t kElementsForAThread = 1 << 17;
    const TensorType &image = tensors[op.image], &features = tensors[op.features];
    if (op.pass == Conv::Pass::KernelGradient || tensors[op.result()].storage == Storage::Float32) return 1;
    const int64_t images = image.shape[0], each = std::max(image.size(), features.size()) / images;
    // The kernel is read again for each run.
    const int64_t wanted = std::max(kElementsForAThread * threadCount(), 4 * tensors[op.kernel].size());
    int64_t together = std::min(images, std::max(threadCount(), wanted / each));
    while (images % together != 0) ++together;
    return images / together;
}

}  // namespace

Executable KernelMaker::byLibrary(const MatMul& op) const {
    const Operand a = matrix(tensors_, op.a, op.transposeA), b = matrix(tensors_, op.b, op.transposeB),
                  y = matrix(tensors_, op.y, false);
    const Choice choice = choosePrimitive(a, b, sumsInPairsSafely(a.sizes[1]), [&](DataType type) {
        return library_.matMul({a.plain(type), b.plain(type), y.plain(DataType::f32)});
    });
    return finishing(Product(library_, choice, {a, b, y}), port(op.bias), op.then, port(op.y));
}

Executable KernelMaker::byLibrary(const Conv& op) const {
    const int64_t runs = runsFor(op, tensors_);
    const auto strideOf = [&](TensorId id) { return Stride{id, static_cast<int64_t>(tensors_[id].bytes()) / runs}; };
    const Operand image = images(tensors_, op.image, runs), features = images(tensors_, op.features, runs),
                  kernel = filters(tensors_, op.kernel, op.groups);
    const std::array operands = op.pass == Conv::Pass::Forward         ? std::array{image, kernel, features}
                                : op.pass == Conv::Pass::ImageGradient ? std::array{features, kernel, image}
                                                                       : std::array{features, image, kernel};
    // oneDNN 2.6's bfloat16 kernel gradient is wrong for an image that is narrower than the stride.
    const bool safe = op.pass == Conv::Pass::KernelGradient ? shape(op.image)[2] >= op.window.columns.stride
                                                            : sumsInPairsSafely(operands[0].sizes[1] / op.groups);
    const Choice choice = choosePrimitive(operands[0], operands[1], safe, [&](DataType type) {
        const auto typeOf = [&](const Operand& operand) { return operand.id == op.result() ? DataType::f32 : type; };
        const Layout taps =
            needsPlainKernel(op, shape(op.kernel)) ? kernel.plain(typeOf(kernel)) : kernel.free(typeOf(kernel));
        return library_.convolution(op, image.plain(typeOf(image)), taps, features.plain(typeOf(features)));
    });
    return finishing(Product(library_, choice, operands), port(op.bias), op.then, port(op.result()), runs,
                     {strideOf(op.image), strideOf(op.features)});
}

}  // namespace mantissa::cpu
