#pragma once

#include "engine/backends/gpu/device.h"
#include "engine/backends/gpu/fast_paths.h"
#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// Turns operations into kernel launches and library calls. Given no addresses it makes a dry run, which queues
/// nothing, but prepares the library calls and measures the scratch memory that is needed.
class Launcher {
public:
    Launcher(Device& device, const Capabilities& capabilities, const std::vector<TensorType>& tensors,
             Addresses addresses, std::byte* scratch)
        : device_(device), capabilities_(capabilities), tensors_(tensors), addresses_(addresses), scratch_(scratch) {}

    /// Returns the peak use of scratch memory, in bytes.
    size_t run(std::span<const Operation> operations);

    // elementwise.cpp
    void operator()(const Constant& op);
    void operator()(const Map& op);
    void operator()(const MapGrad& op);
    void operator()(const Pointwise& op) { (*this)(FusedPointwise::of(op, tensors_)); }
    void operator()(const FusedPointwise& op);
    void operator()(const Round& op);

    void operator()(const Dropout& op);

    // combine.cpp
    void operator()(const Combine& op);

    // shape_ops.cpp
    void operator()(const Concat& op);
    void operator()(const Slice& op);
    void operator()(const Transpose& op);

    // gemm.cpp
    void operator()(const MatMul& op);

    // conv_pool.cpp
    void operator()(const Conv& op);
    void operator()(const Pool& op);
    void operator()(const PoolGrad& op);

    // image_ops.cpp
    void operator()(const Draw& op);
    void operator()(const Pad& op);
    void operator()(const Resample& op);
    void operator()(const Warp& op);

    // normalization.cpp
    void operator()(const Moments& op);
    void operator()(const BatchNorm& op);
    void operator()(const BatchNormGrad& op);
    void operator()(const LayerNorm& op);
    void operator()(const LayerNormGrad& op);

    // softmax.cpp
    void operator()(const Softmax& op);
    void operator()(const SoftmaxGrad& op);

    // masks.cpp
    void operator()(const Differs& op);
    void operator()(const Select& op);

    // embedding.cpp
    void operator()(const Gather& op);
    void operator()(const ScatterAdd& op);

    // attention.cpp
    void operator()(const Sdpa& op);
    void operator()(const SdpaGrad& op);

    // rnn.cpp
    void operator()(const Rnn& op);
    void operator()(const RnnGrad& op);

    // probes.cpp
    void operator()(const ExponentHistogram& op);
    void operator()(const StridedSample& op);

    // quantize.cpp
    void operator()(const Quantize& op);

    // loss.cpp
    void operator()(const Loss& op);

    // reductions.cpp
    void operator()(const Extremum& op);
    void operator()(const CumulativeSum& op);
    void operator()(const Penalty& op);
    void operator()(const SquareSum& op);
    void operator()(const Amax& op) { (*this)(std::vector{op}); }
    void operator()(const Distance& op) { (*this)(std::vector{op}); }
    void operator()(const CheckFinite& op);

    // optimizer_update.cpp
    void operator()(const Accumulate& op);
    void operator()(const Update& op) { (*this)(std::vector{op}); }

private:
    // These take independent operations, and need few launches for them all. The Maps are casts.
    void operator()(const std::vector<Map>& ops);
    void operator()(const std::vector<Amax>& ops);
    void operator()(const std::vector<Distance>& ops);
    void operator()(const std::vector<Update>& ops);

    /// Returns how many of the leading operations can be launched together.
    size_t countBatchable(std::span<const Operation> operations) const;

    bool isDryRun() const { return addresses_.empty(); }

    /// A tensor of the program, or a temporary one in scratch memory.
    struct View {
        Shape shape;
        Format format;
        Storage storage;
        std::byte* address;

        int64_t size() const { return elementCount(shape); }
        In in() const { return {address, storage}; }
        Out out(const RoundingRule& rule = {}) const { return {{address, storage}, Rounder(format, rule)}; }
    };

    /// The input of stridedCopy(). Axis i of the copied region runs along axis order[i] of the view, starting at
    /// shifts[i]. An empty `order` is the identity, and empty `shifts` are zeros.
    struct Source {
        View view;
        std::vector<size_t> order{};
        Shape shifts{};
        std::optional<size_t> reversed{};  // An axis of the view to read backwards.
        Shape steps{};                     // By axis of the region. Empty steps are ones.
    };

    std::byte* address(TensorId id) const { return id == kNoTensor || isDryRun() ? nullptr : addresses_[id]; }
    template <class Stored>
    Stored* at(TensorId id) const {
        return reinterpret_cast<Stored*>(address(id));
    }
    const Shape& shape(TensorId id) const { return tensors_[id].shape; }
    Index size(TensorId id) const { return static_cast<Index>(tensors_[id].size()); }
    View view(TensorId id) const { return {shape(id), tensors_[id].format, tensors_[id].storage, address(id)}; }
    In in(TensorId id) const { return id == kNoTensor ? In{} : view(id).in(); }
    Out out(TensorId id, const RoundingRule& rule = {}) const { return id == kNoTensor ? Out{} : view(id).out(rule); }

    /// Returns device memory that belongs to the current operation. The next operation reuses it.
    std::byte* allocateScratch(size_t bytes);
    template <class Stored>
    Stored* scratchArray(int64_t count) {
        return reinterpret_cast<Stored*>(allocateScratch(count * sizeof(Stored)));
    }
    View scratchView(Shape shape, Storage storage);
    /// The storage of the current operation's compute type.
    Storage computeStorage() const { return inDouble_ ? Storage::Float64 : Storage::Float32; }

    /// Calls `callable` with a zero of the current operation's compute type, float or double.
    template <class Callable>
    void dispatchComputeType(const Callable& callable) {
        inDouble_ ? callable(0.0) : callable(0.0F);
    }

    template <class Launchable>
    void launch(const Launchable& kernel) {
        if (!isDryRun() && kernel.blocks() > 0) device_.launch(kernel, skipFlag_);
    }

    template <class Body>
    void forEach(int64_t count, const Body& body) {
        launch(ForEach<Body>{body, static_cast<Index>(count)});
    }
    /// Takes `count` elements as rows of `width`, or else as one row.
    template <class Body>
    void forEachPack(int64_t count, int64_t width, const Body& body) {
        launch(ForEachPack<Body>{body, static_cast<Index>(count / width), static_cast<Index>(width)});
    }
    template <class Body>
    void forEachPack(int64_t count, const Body& body) {
        forEachPack(count, count, body);
    }
    template <class Body>
    void forEachRow(const Shape& shape, const Body& body) {
        const auto width = static_cast<Index>(shape.back());
        launch(ForEachRow<Body>{body, static_cast<Index>(elementCount(shape) / width), width});
    }

    template <class Body>
    void reduce(const ReduceConfig& config, const Body& body) {
        auto* const partials =
            config.splits == 1 ? nullptr : scratchArray<typename Body::Sum>(int64_t{config.outputs} * config.splits);
        launch(Reduce<Body>{body, config, partials});
    }

    /// Launches a MultiTensor for the items. `describe` returns an item's Body::Tensor and its size.
    template <class Body, class Items, class Describe>
    void forEachTensor(const Body& body, const Items& items, const Describe& describe, bool hasTotals = true) {
        using Pattern = MultiTensor<Body>;
        // It has room for any launch, since a dry run may batch the items otherwise.
        const size_t usedBefore = scratchUsed_;
        auto* const partials =
            hasTotals ? scratchArray<typename Body::Sum>(int64_t{Pattern::kMaxTensors} * Pattern::kMaxBlocks) : nullptr;
        scratchUsed_ = usedBefore;
        for (size_t next = 0; next < items.size();) {
            Pattern kernel{body, partials};
            while (next < items.size() && kernel.count < Pattern::kMaxTensors) {
                const auto [tensor, elements] = describe(items[next++]);
                kernel.add(tensor, elements);
            }
            launch(kernel);
        }
    }

    /// Copies a region of shape `size` into `to`, starting at element `start` of `to`.
    void stridedCopy(const Source& from, const Shape& size, const View& to, int64_t start = 0);
    /// Launches a CombineKernel. With no terms, it fills y with zeros.
    void combine(bool isProduct, std::span<const View> terms, std::span<const double> weights, const Shape& fullShape,
                 const View& y);
    /// y = activation(sums + bias), rounded to y's format. The rows of `sums` may be longer. See
    /// MatMul::roundsBeforeBias.
    void applyEpilogue(const View& sums, TensorId bias, const ElementFunction& activation, TensorId y,
                       bool roundsBeforeBias = false);
    /// Returns false, and queues nothing, if cuBLASLt has no algorithm for any form of the call.
    bool multiplyWithCublas(const MatMul& op);
    /// Returns the operand in the storage and the layout that the call has for it.
    View gemmOperand(TensorId tensor, const Gemm::Matrix& matrix, Storage storage);
    void convolveWithCudnn(const Conv& op, const Convolution& call, size_t workspace);
    void convolveNaively(const Conv& op);
    RowMask rowMask(TensorId mask, Index rows);
    EmbeddingIds embeddingIds(TensorId ids, TensorId table) const;
    /// Copies [B, T, K, D] to [B × N, T, D] in the compute type, repeating each of the K heads to make N of them.
    /// mergeHeads() is the inverse, for K = N.
    View splitHeads(TensorId tensor, int64_t heads);
    void mergeHeads(View heads, TensorId tensor);
    /// Multiplies each pair of matrices, as torch.bmm does.
    View batchedMatMul(const View& a, const View& b, bool transposeA, bool transposeB);
    /// Returns the attention weights after dropout. If `gradient` holds their gradient, it is overwritten with the
    /// gradient of the unscaled scores. `weights` and `dbias` are optional outputs.
    View attentionWeights(const Attention& attention, const View& queries, const View& keys, TensorId weights,
                          const View* gradient, TensorId dbias);
    template <class T>
    AttentionFormulas<T> attentionFormulas(const Attention& attention) const;
    /// `dy` is the gradient of the result, in the backward pass.
    bool canFuse(const Attention& attention, TensorId dy = kNoTensor) const;
    template <AttentionPass Pass>
    void launchFused(const Attention& attention, TensorId dy, QueryStats<float>* stats, TensorId result,
                     TensorId dvalues = kNoTensor);
    /// Runs an Rnn or an RnnGrad, one time step after another.
    template <class Op>
    void runRnn(const Op& op);
    /// Queues operations on a separate list of tensors. Their scratch memory is free again after the call.
    void runNested(const std::vector<TensorType>& tensors, const std::vector<std::byte*>& addresses,
                   std::span<const Operation> operations);

    Device& device_;
    const Capabilities& capabilities_;
    const std::vector<TensorType>& tensors_;
    Addresses addresses_;
    std::byte* scratch_;
    size_t scratchUsed_ = 0;
    size_t scratchPeak_ = 0;
    bool inDouble_ = false;
    /// Set by CheckFinite. Every later kernel is skipped while the value at this device address is nonzero.
    const double* skipFlag_ = nullptr;
};

}  // namespace mantissa::gpu
