#pragma once

#include "engine/backends/gpu/device.h"
#include "engine/ops/operations.h"

namespace mantissa::gpu {

/// Queues the kernels and library calls for operations. Without addresses it queues nothing, but prepares the library
/// calls and finds out how much scratch memory they all need.
class Launcher {
public:
    Launcher(Device& device, bool hasTf32, const std::vector<TensorType>& tensors, Addresses addresses,
             std::byte* scratch)
        : device_(device), hasTf32_(hasTf32), tensors_(tensors), addresses_(addresses), scratch_(scratch) {}

    /// Returns the bytes of scratch memory.
    size_t run(std::span<const Operation> operations);

    // elementwise.cpp
    void operator()(const Constant& op);
    void operator()(const Map& op);
    void operator()(const MapGrad& op);
    void operator()(const Round& op);
    void operator()(const Quantize& op);
    void operator()(const Dropout& op);

    // layout.cpp
    void operator()(const Combine& op);
    void operator()(const Concat& op);
    void operator()(const Slice& op);
    void operator()(const Transpose& op);

    // gemm.cpp
    void operator()(const MatMul& op);

    // conv_pool.cpp
    void operator()(const Conv& op);
    void operator()(const Pool& op);
    void operator()(const PoolGrad& op);

    // images.cpp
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
    void operator()(const Softmax& op);
    void operator()(const SoftmaxGrad& op);

    // masks.cpp
    void operator()(const Differs& op);
    void operator()(const Select& op);

    // embedding.cpp
    void operator()(const Gather& op);
    void operator()(const GatherGrad& op);

    // attention.cpp
    void operator()(const Sdpa& op);
    void operator()(const SdpaGrad& op);

    // rnn.cpp
    void operator()(const Rnn& op);
    void operator()(const RnnGrad& op);

    // probes.cpp
    void operator()(const ExponentHistogram& op);
    void operator()(const StridedSample& op);

    // training.cpp
    void operator()(const Loss& op);
    void operator()(const Penalty& op);
    void operator()(const SquareSum& op);
    void operator()(const Amax& op);
    void operator()(const Distance& op);
    void operator()(const Accumulate& op);
    void operator()(const Update& op);
    void operator()(const CheckFinite& op);

private:
    /// A tensor of the program's, or one in scratch memory.
    struct View {
        Shape shape;
        Format format;
        Storage storage;
        std::byte* address;

        int64_t size() const { return elementCount(shape); }
        In in() const { return {address, storage}; }
        Out out(const RoundingRule& rule = {}) const { return {address, storage, format, rule}; }
    };

    /// Axis i of a box runs along axis order[i] of its source, from shifts[i] on. Both may be empty.
    struct Source {
        View view;
        std::vector<size_t> order{};
        Shape shifts{};
        std::optional<size_t> reversed{};  // An axis of the source.
    };

    /// What cuDNN's forward pass leaves for its backward one.
    struct KeptRnn {
        RnnCall call;
        RnnCall::Needs needs;
        PackedRows packed;
        RnnCall::Tensors tensors;
    };

    std::byte* address(TensorId id) const { return id == kNoTensor || addresses_.empty() ? nullptr : addresses_[id]; }
    template <class Stored>
    Stored* at(TensorId id) const {
        return reinterpret_cast<Stored*>(address(id));
    }
    const Shape& shape(TensorId id) const { return tensors_[id].shape; }
    Index size(TensorId id) const { return static_cast<Index>(tensors_[id].size()); }
    View view(TensorId id) const { return {shape(id), tensors_[id].format, tensors_[id].storage, address(id)}; }
    In in(TensorId id) const { return id == kNoTensor ? In{} : view(id).in(); }
    Out out(TensorId id, const RoundingRule& rule = {}) const { return id == kNoTensor ? Out{} : view(id).out(rule); }

    /// It lasts until the operation has been queued.
    std::byte* takeScratch(size_t bytes);
    template <class Stored>
    Stored* scratchOf(int64_t count) {
        return reinterpret_cast<Stored*>(takeScratch(count * sizeof(Stored)));
    }
    View scratchView(Shape shape, Storage storage);
    /// Of the operation's arithmetic.
    Storage wideStorage() const { return inDouble_ ? Storage::Float64 : Storage::Float32; }

    /// Calls `use` with a zero of the operation's arithmetic type.
    template <class Use>
    void inArithmetic(const Use& use) {
        inDouble_ ? use(0.0) : use(0.0F);
    }

    void launch(const Kernel& kernel, Index blocks);

    template <class Body>
    void forEach(int64_t count, const Body& body) {
        const ForEach<Body> kernel{body, static_cast<Index>(count)};
        launch(kernel, kernel.blocks());
    }

    template <class Body>
    void reduce(const Tiling& tiling, const Body& body, bool needsTotals = true) {
        auto* const parts =
            tiling.splits == 1 ? nullptr : scratchOf<typename Body::Sum>(int64_t{tiling.lines} * tiling.splits);
        launch(Reduce<Body>{body, tiling, parts}, tiling.blocks());
        if (tiling.splits == 1 || !needsTotals) return;
        Tiling ofParts = Tiling::of(tiling.lines, tiling.splits, false, 1);
        ofParts.splits = 1;
        launch(Reduce<Body>{body, ofParts, parts, true}, ofParts.blocks());
    }

    /// Copies a box of `size` into `to`, where it begins at element `start`.
    void gather(const Source& from, const Shape& size, const View& to, int64_t start = 0);
    void combine(bool multiplies, std::span<const View> terms, std::span<const double> weights, const Shape& whole,
                 const View& y);
    /// `from` itself, or a copy in that storage.
    View inStorage(const View& from, Storage storage);
    void finish(const View& sums, TensorId bias, const ElementFunction& then, TensorId y);
    void convolveByLibrary(const Conv& op, const Convolution& call, size_t workspace);
    void convolveDirectly(const Conv& op);
    void softmax(TensorId x, TensorId dy, TensorId y);
    RowMask rowMask(TensorId mask, Index rows);
    template <class T>
    RowSpreading<T> spreadOfRows(TensorId x, bool centres, double epsilon);
    Ids idsOf(TensorId ids, TensorId table) const;
    /// A copy of [B, T, N, D] as wide [B × N, T, D], and the way back.
    View byHead(TensorId tensor);
    void fromHeads(View heads, TensorId tensor);
    /// Of each pair of matrices.
    View productsOf(const View& a, const View& b, bool transposeA, bool transposeB);
    /// The weights after dropout. With their gradient, that becomes the gradient of the scores.
    View weigh(const Attention& of, const View& queries, const View& keys, TensorId weights, const View* gradient);
    template <class Op>
    void schedule(const Op& op);
    /// Empty where the general path is to be taken.
    std::optional<RnnCall::Needs> needsOfLibrary(const Rnn& op);
    KeptRnn arrangeForLibrary(const Rnn& op, const RnnCall::Needs& needs);
    void recurByLibrary(const Rnn& op, const RnnCall::Needs& needs);
    /// Queues operations on other tensors, with scratch memory that lasts no longer than the call.
    void runOn(const std::vector<TensorType>& tensors, const std::vector<std::byte*>& addresses,
               std::span<const Operation> operations);

    Device& device_;
    bool hasTf32_;
    const std::vector<TensorType>& tensors_;
    Addresses addresses_;
    std::byte* scratch_;
    std::span<const Operation> operations_;
    std::map<TensorId, KeptRnn> keptRnns_;  // By their slopes.
    size_t scratchKept_ = 0;                // It lasts through all the operations.
    size_t scratchUsed_ = 0;
    size_t scratchPeak_ = 0;
    bool inDouble_ = false;
    const double* gate_ = nullptr;
};

}  // namespace mantissa::gpu
