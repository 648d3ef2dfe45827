#pragma once

#include "engine/project/training_config.h"
#include "engine/support/cancelled.h"
#include "engine/training/runner.h"

namespace mantissa {

/// The time that one layer takes in a step, in milliseconds.
struct LayerTime {
    std::string layer;
    double forward = 0, backward = 0;
    double casts = 0;   // Includes quantizing operands, but not rounding that is fused into another operation.
    double update = 0;  // Includes the check that its gradients are finite.

    double total() const { return forward + backward + casts + update; }
};

/// Where the time of one training step goes.
struct StepProfile {
    std::string name;
    Format format;
    std::vector<std::string> emulated{};  // The formats that the device emulates.
    std::vector<LayerTime> layers{};      // In topological order.
    double products = 0;                  // The time in GEMMs, convolutions and RNNs, over both passes.

    LayerTime sum() const;
};

/// Times each operation of a step many times, and takes the medians. The variants take turns, so that a busy machine
/// slows them all alike. Returns nothing if it is cancelled. Throws InputError.
std::vector<StepProfile> profileSteps(const Task& task, const std::vector<Variant>& variants, const Weights& weights,
                                      const Batch& batch, Backend& backend, const Cancelled& cancelled = {});

/// Returns a paragraph that explains why a step takes the time that it does, compared with float32.
std::string explainTime(const StepProfile& profile, const StepProfile& float32);

}  // namespace mantissa
