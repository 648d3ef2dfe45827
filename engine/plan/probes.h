#pragma once

// The instrumentation that watch, probe and baseline plans add to a program.

#include "engine/plan/tensor_attribution.h"

namespace mantissa {

/// The amax of one output of one operation, before rounding (`peak`) and after (`roundedPeak`).
struct Probe {
    TensorId tensor;
    TensorId peak;
    TensorId roundedPeak;
    Origin origin;
    std::vector<TensorId> reads;  // The operation's inputs, by owner.
    /// Whether the operation is an RNN, in which an overflow at one time step has become NaN by the time it is
    /// measured.
    bool isRecurrent;
    Role role;
    bool isMask;  // See TensorLabel.
};

/// Makes every operation write a wide value, which is measured and then rounded. Returns the probes in program order.
std::vector<Probe> addProbes(Program& program, const TensorAttribution& attribution);

/// The results of an ExponentHistogram and an Amax of one tensor, taken before it is rounded.
struct TensorHistogram {
    Role role;
    Format format;
    TensorId counts, sumOfSquares, peak;

    /// Emits both operations.
    static TensorHistogram of(Program& program, TensorId unrounded, Role role, Format format, bool flushes);
};

/// Adds a histogram of each activation, weight and gradient that a layer rounds to its policy's formats. Returns them
/// in program order.
std::vector<TensorHistogram> addHistograms(Program& program, const TensorAttribution& attribution,
                                           const LayerPolicies& policies);

/// Evenly spaced elements of a layer's output or gradient, to compare with the same elements in float32.
struct TensorSample {
    static constexpr int64_t kMaxSamples = 16384;

    std::string layer;
    bool isGradient;
    TensorId source;
    int64_t width = 1;      // For an output, the size of its last axis.
    size_t node = kNoNode;  // For an output, the node that gives it.
    TensorId sampled = kNoTensor;
    int64_t stride = 1;
    TensorId sumOfSquares = kNoTensor;  // For a gradient, the sum over the whole tensor.
};

/// Chooses each layer's outputs, and the gradients of its variables. For a layer with no such gradient, it chooses
/// those of its outputs.
std::vector<TensorSample> chooseSamples(const Program& program, const Graph& graph, const LoweredModel& model,
                                        const GradientMap& gradientMap);

/// Samples each tensor as soon as it is written, so that the whole tensor need not be kept.
void addStridedSamples(Program& program, std::vector<TensorSample>& samples);

}  // namespace mantissa
