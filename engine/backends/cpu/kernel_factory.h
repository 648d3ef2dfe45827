#pragma once

#include "engine/backends/cpu/float_accessor.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

class Prefetcher;
class OneDnn;

/// Compiles each operation into a CPU kernel for its shapes and formats. Every real operand must fit float32. The
/// comments below name the file that defines each overload.
class KernelFactory {
public:
    KernelFactory(const std::vector<TensorType>& tensors, OneDnn& oneDnn) : tensors_(tensors), oneDnn_(oneDnn) {}

    // elementwise.cpp
    Executable operator()(const Constant& op) const;
    Executable operator()(const Map& op) const;
    Executable operator()(const MapGrad& op) const;
    Executable operator()(const Round& op) const;
    Executable operator()(const Dropout& op) const;

    // pointwise.cpp
    Executable operator()(const Pointwise& op) const;
    Executable operator()(const FusedPointwise& op) const;

    // axis_reductions.cpp
    Executable operator()(const Extremum& op) const;
    Executable operator()(const CumulativeSum& op) const;

    // quantize.cpp
    Executable operator()(const Quantize& op) const;

    // combine.cpp
    Executable operator()(const Combine& op) const;
    /// A Combine of no terms, which fills its result with zeros or ones. That may be integers.
    Executable fill(const Combine& op) const;

    // shape_ops.cpp
    Executable operator()(const Concat& op) const;
    Executable operator()(const Slice& op) const;
    Executable operator()(const Transpose& op) const;

    // matmul.cpp
    Executable operator()(const MatMul& op) const;
    Executable operator()(const Conv& op) const;
    /// A MatMul without an epilogue that runs many times with the same b, as in an RNN. `packB` must run first, and
    /// again whenever b changes.
    struct PrepackedMatMul {
        Executable packB, multiply;
        /// Computes the given rows, on the calling thread alone.
        std::function<void(Addresses, Range rows, Prefetcher&)> multiplyRows;
    };
    /// The packed b lives in the shared workspace, so MatMuls that alternate need separate regions of it.
    /// `workspaceBytes` is the running total: this one's region starts there.
    PrepackedMatMul prepacked(const MatMul& op, size_t& workspaceBytes) const;

    // pooling.cpp
    Executable operator()(const Pool& op) const;
    Executable operator()(const PoolGrad& op) const;

    // image_ops.cpp
    Executable operator()(const Draw& op) const;
    Executable operator()(const Pad& op) const;
    Executable operator()(const Resample& op) const;
    Executable operator()(const Warp& op) const;

    // batch_norm.cpp
    Executable operator()(const Moments& op) const;
    Executable operator()(const BatchNorm& op) const;
    Executable operator()(const BatchNormGrad& op) const;
    /// Fuses the first three operations if they are the backward pass of a batch norm and its activation: a recomputed
    /// BatchNorm, a MapGrad and a BatchNormGrad. Otherwise returns an empty Executable.
    Executable fusedBatchNormActivationGrad(std::span<const Operation> operations) const;

    // softmax.cpp
    Executable operator()(const Softmax& op) const;
    Executable operator()(const SoftmaxGrad& op) const;

    // layer_norm.cpp
    Executable operator()(const LayerNorm& op) const;
    Executable operator()(const LayerNormGrad& op) const;

    // masks.cpp
    Executable operator()(const Differs& op) const;
    Executable operator()(const Select& op) const;

    // gather.cpp
    Executable operator()(const Gather& op) const;
    Executable operator()(const ScatterAdd& op) const;

    // attention.cpp
    Executable operator()(const Sdpa& op) const;
    Executable operator()(const SdpaGrad& op) const;

    // rnn.cpp
    Executable operator()(const Rnn& op) const;
    Executable operator()(const RnnGrad& op) const;

    // probes.cpp
    Executable operator()(const ExponentHistogram& op) const;
    Executable operator()(const StridedSample& op) const;

    // loss.cpp
    Executable operator()(const Loss& op) const;

    // reductions.cpp
    Executable operator()(const Penalty& op) const;
    Executable operator()(const SquareSum& op) const;
    Executable operator()(const Amax& op) const;
    /// Fuses the first three operations if they are a cast and an Amax of each of its sides, as in a watch plan.
    /// Otherwise returns an empty Executable.
    Executable fusedMeasuredCast(std::span<const Operation> operations) const;
    Executable operator()(const Distance& op) const;
    Executable operator()(const CheckFinite& op) const;

    // optimizer_update.cpp
    Executable operator()(const Accumulate& op) const;
    Executable operator()(const Update& op) const;

private:
    // elementwise.cpp
    Executable castFromIntegers(const Map& op) const;
    // onednn_kernels.cpp
    Executable oneDnnKernel(const MatMul& op) const;
    Executable oneDnnKernel(const Conv& op) const;
    // depthwise_conv.cpp. Empty unless the convolution is depthwise, with 16 channels or more and a kernel 3 or 5 wide.
    Executable depthwise(const Conv& op) const;
    // indirect_conv.cpp. Empty for groups, for a very large or very small kernel, and for bfloat16 with AMX.
    Executable indirect(const Conv& op) const;

    FloatAccessor accessor(TensorId id, const RoundingRule& rule = {}) const { return {tensors_, id, rule}; }
    const Shape& shape(TensorId id) const { return tensors_[id].shape; }

    const std::vector<TensorType>& tensors_;
    OneDnn& oneDnn_;
};

inline double* hostScalarsAt(Addresses addresses, TensorId id) {
    return reinterpret_cast<double*>(addresses[id]);
}

/// Null for kNoTensor.
inline int32_t* integersAt(Addresses addresses, TensorId id) {
    return id == kNoTensor ? nullptr : reinterpret_cast<int32_t*>(addresses[id]);
}

inline const StepScalars& stepScalarsAt(Addresses addresses, TensorId id) {
    return *reinterpret_cast<const StepScalars*>(addresses[id]);
}

}  // namespace mantissa::cpu
