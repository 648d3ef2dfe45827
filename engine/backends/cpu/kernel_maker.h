#pragma once

#include "engine/backends/cpu/float_port.h"
#include "engine/ops/operations.h"

namespace mantissa::cpu {

class Prefetcher;
class OneDnn;

/// Turns each operation into code for its shapes and formats. Every real operand must fit float32.
class KernelMaker {
public:
    KernelMaker(const std::vector<TensorType>& tensors, OneDnn& library) : tensors_(tensors), library_(library) {}

    // elementwise.cpp
    Executable operator()(const Constant& op) const;
    Executable operator()(const Map& op) const;
    Executable operator()(const MapGrad& op) const;
    Executable operator()(const Dropout& op) const;

    // narrowing.cpp
    Executable operator()(const Round& op) const;
    Executable operator()(const Quantize& op) const;

    // combine.cpp
    Executable operator()(const Combine& op) const;

    // layout.cpp
    Executable operator()(const Concat& op) const;
    Executable operator()(const Slice& op) const;
    Executable operator()(const Transpose& op) const;

    // products.cpp
    Executable operator()(const MatMul& op) const;
    Executable operator()(const Conv& op) const;
    /// For a bare product that is run many times with one b. `arrange` lays b out anew, and must come first.
    struct RepeatedProduct {
        Executable arrange, multiply;
        /// On the calling thread alone.
        std::function<void(Addresses, Range rows, Prefetcher&)> multiplyRows;
    };
    /// Those that take turns each need a stretch of the workspace, and `workspaceTaken` counts them off.
    RepeatedProduct repeated(const MatMul& op, size_t& workspaceTaken) const;

    // pooling.cpp
    Executable operator()(const Pool& op) const;
    Executable operator()(const PoolGrad& op) const;

    // images.cpp
    Executable operator()(const Draw& op) const;
    Executable operator()(const Pad& op) const;
    Executable operator()(const Resample& op) const;
    Executable operator()(const Warp& op) const;

    // normalization.cpp
    Executable operator()(const Moments& op) const;
    Executable operator()(const BatchNorm& op) const;
    Executable operator()(const BatchNormGrad& op) const;
    /// The first three operations as one, if they are the gradient of a normalisation and its activation. Else empty.
    Executable activatedNormalizeGrad(std::span<const Operation> operations) const;
    Executable operator()(const Softmax& op) const;
    Executable operator()(const SoftmaxGrad& op) const;

    // standardization.cpp
    Executable operator()(const LayerNorm& op) const;
    Executable operator()(const LayerNormGrad& op) const;

    // masks.cpp
    Executable operator()(const Differs& op) const;
    Executable operator()(const Select& op) const;

    // lookup.cpp
    Executable operator()(const Gather& op) const;
    Executable operator()(const GatherGrad& op) const;

    // attention.cpp
    Executable operator()(const Sdpa& op) const;
    Executable operator()(const SdpaGrad& op) const;

    // recurrence.cpp
    Executable operator()(const Rnn& op) const;
    Executable operator()(const RnnGrad& op) const;

    // probes.cpp
    Executable operator()(const ExponentHistogram& op) const;
    Executable operator()(const StridedSample& op) const;

    // training.cpp
    Executable operator()(const Loss& op) const;
    Executable operator()(const Penalty& op) const;
    Executable operator()(const SquareSum& op) const;
    Executable operator()(const Amax& op) const;
    Executable operator()(const Distance& op) const;
    Executable operator()(const CheckFinite& op) const;

    // update.cpp
    Executable operator()(const Accumulate& op) const;
    Executable operator()(const Update& op) const;

private:
    // elementwise.cpp
    Executable castOfIntegers(const Map& op) const;
    // library_products.cpp
    Executable byLibrary(const MatMul& op) const;
    Executable byLibrary(const Conv& op) const;
    // depthwise.cpp. Empty for any other convolution, or one of few channels or with an unusual kernel.
    Executable depthwise(const Conv& op) const;

    FloatPort port(TensorId id, const RoundingRule& rule = {}) const { return {tensors_, id, rule}; }
    const Shape& shape(TensorId id) const { return tensors_[id].shape; }

    const std::vector<TensorType>& tensors_;
    OneDnn& library_;
};

inline double* figuresAt(Addresses addresses, TensorId id) {
    return reinterpret_cast<double*>(addresses[id]);
}

/// Null for an absent one.
inline int32_t* integersAt(Addresses addresses, TensorId id) {
    return id == kNoTensor ? nullptr : reinterpret_cast<int32_t*>(addresses[id]);
}

inline const StepScalars& controlsAt(Addresses addresses, TensorId id) {
    return *reinterpret_cast<const StepScalars*>(addresses[id]);
}

}  // namespace mantissa::cpu
