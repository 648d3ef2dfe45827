#pragma once

// What watch, probe and baseline plans add to a program, to see inside it.

#include "engine/plan/tensor_attribution.h"

namespace mantissa {

/// The largest magnitude that one operation computed for one tensor, before that was rounded and after.
struct Probe {
    TensorId tensor;
    TensorId peak;
    TensorId roundedPeak;
    Origin origin;
    std::vector<TensorId> reads;  // Owners.
    /// Whether it has many steps, so that one's overflow has become NaN by the time that it is measured.
    bool recurs;
    Role role;
};

/// Makes every operation write a wide value, which is measured and then rounded. Returns the probes in order.
std::vector<Probe> addProbes(Program& program, const TensorAttribution& attribution);

/// A ExponentHistogram and a Amax of one tensor, before it is rounded.
struct Counted {
    Role role;
    Format format;
    TensorId counts, squares, peak;

    /// Emits both.
    static Counted of(Program& program, TensorId unrounded, Role role, Format format, bool flushes);
};

/// Counts each value, weight and gradient that a layer rounds to its policy's formats, in the order of their
/// operations.
std::vector<Counted> addHistograms(Program& program, const TensorAttribution& attribution,
                                   const LayerPolicies& policies);

/// Evenly spread elements of a layer's output or gradient, to hold against the same ones in float32.
struct Sampled {
    static constexpr int64_t kMostElements = 16384;

    std::string layer;
    bool isGradient;
    TensorId whole;
    TensorId picked = kNoTensor;
    int64_t stride = 1;
    TensorId squares = kNoTensor;  // Over the whole of a gradient.
};

/// Each layer's outputs, and the gradients of its variables, or else of its outputs.
std::vector<Sampled> chooseSamples(const Program& program, const Graph& graph, const LoweredModel& model,
                                   const Derivation& derivation);

/// Picks each as soon as it is written, so that the whole need not be kept.
void addStridedSamples(Program& program, std::vector<Sampled>& samples);

}  // namespace mantissa
