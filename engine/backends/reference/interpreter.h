#pragma once

#include "engine/ops/backend.h"
#include "engine/ops/operations.h"

namespace mantissa::reference {

/// The accumulator for sums over a whole tensor, where a double would drift by more than a back end's tolerance.
using LongSum = long double;

/// Runs one operation at a time, as a visitor for std::visit. The comments name the file that defines each overload.
class Interpreter {
public:
    Interpreter(const std::vector<TensorType>& tensors, Addresses addresses)
        : tensors_(tensors), addresses_(addresses) {}

    // elementwise.cpp
    void operator()(const Constant& op) const { store(op.y, op.values); }
    void operator()(const Map& op) const;
    void operator()(const MapGrad& op) const;
    void operator()(const Pointwise& op) const { (*this)(FusedPointwise::of(op, tensors_)); }
    void operator()(const FusedPointwise& op) const;
    void operator()(const Combine& op) const;
    void operator()(const Dropout& op) const;

    // shape_ops.cpp
    void operator()(const Concat& op) const;
    void operator()(const Slice& op) const;
    void operator()(const Transpose& op) const;

    // quantize.cpp
    void operator()(const Round& op) const;
    void operator()(const Quantize& op) const;

    // matmul.cpp
    void operator()(const MatMul& op) const;

    // conv_pool.cpp
    void operator()(const Conv& op) const;
    void operator()(const Pool& op) const;
    void operator()(const PoolGrad& op) const;

    // image_ops.cpp
    void operator()(const Draw& op) const;
    void operator()(const Pad& op) const;
    void operator()(const Resample& op) const;
    void operator()(const Warp& op) const;

    // batch_norm.cpp
    void operator()(const Moments& op) const;
    void operator()(const BatchNorm& op) const;
    void operator()(const BatchNormGrad& op) const;

    // layer_norm.cpp
    void operator()(const LayerNorm& op) const;
    void operator()(const LayerNormGrad& op) const;

    // softmax.cpp
    void operator()(const Softmax& op) const;
    void operator()(const SoftmaxGrad& op) const;

    // masks.cpp
    void operator()(const Differs& op) const;
    void operator()(const Select& op) const;

    // gather.cpp
    void operator()(const Gather& op) const;
    void operator()(const ScatterAdd& op) const;

    // attention.cpp
    void operator()(const Sdpa& op) const;
    void operator()(const SdpaGrad& op) const;

    // rnn.cpp
    void operator()(const Rnn& op) const;
    void operator()(const RnnGrad& op) const;

    // probes.cpp
    void operator()(const ExponentHistogram& op) const;
    void operator()(const StridedSample& op) const;

    // loss.cpp
    void operator()(const Loss& op) const;

    // reductions.cpp
    void operator()(const Penalty& op) const;
    void operator()(const Extremum& op) const;
    void operator()(const CumulativeSum& op) const;
    void operator()(const SquareSum& op) const;
    void operator()(const Amax& op) const;
    void operator()(const Distance& op) const;
    void operator()(const CheckFinite& op) const;

    // optimizer_update.cpp
    void operator()(const Accumulate& op) const;
    void operator()(const Update& op) const;

private:
    Elements at(TensorId id) const { return {tensors_[id], addresses_[id]}; }
    const StepScalars& scalars(TensorId id) const { return *reinterpret_cast<const StepScalars*>(addresses_[id]); }

    double optional(TensorId id, int64_t index, double otherwise) const {
        return id == kNoTensor ? otherwise : at(id)[index];
    }

    /// Whether element `index` of a tensor of `size` elements is unmasked. The mask is optional.
    bool isUnmasked(TensorId mask, int64_t index, int64_t size) const {
        return mask == kNoTensor || at(mask)[index / (size / at(mask).size())] != 0;
    }
    /// Returns the number of unmasked rows out of `rows`, or 1 if there are none.
    double unmaskedRows(TensorId mask, int64_t rows) const;

    /// Computes both passes of attention, and writes the outputs that are not kNoTensor.
    void attention(const Attention& inputs, TensorId y, TensorId weights, const SdpaGrad& back) const;
    void store(TensorId id, const std::vector<double>& values) const;
    /// Writes function(x) to y, which may be x.
    void apply(const ElementFunction& function, TensorId x, TensorId y) const;

    template <class T>
    void warp(const Warp& op) const;
    template <class T, template <class> class Optimizer>
    void update(const Update& op, const Optimizer<T>& optimizer) const;

    const std::vector<TensorType>& tensors_;
    Addresses addresses_;
};

}  // namespace mantissa::reference
