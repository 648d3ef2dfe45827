#pragma once

#include "engine/project/training_config.h"
#include "engine/support/cancelled.h"
#include "engine/training/runner.h"

namespace mantissa {

/// In milliseconds.
struct LayerTime {
    std::string layer;
    double forward = 0, backward = 0;
    double casts = 0;   // With the scaling of operands. Rounding that is part of another operation is not here.
    double update = 0;  // With the check that its gradients are finite.

    double total() const { return forward + backward + casts + update; }
};

/// Where the time of one training step goes.
struct StepProfile {
    std::string name;
    Format format;
    std::vector<std::string> emulated{};  // Formats.
    std::vector<LayerTime> layers{};      // In the order in which they work.
    double products = 0;                  // In products, convolutions and recurrences, of either pass.

    LayerTime sum() const;
};

/// Times each operation of a step many times over, and takes the medians. The profiles are measured in turns, so that
/// a busy machine slows all alike. Empty if it is cancelled. Throws InputError.
std::vector<StepProfile> profileSteps(const Task& task, const std::vector<Variant>& variants, const Weights& weights,
                                      const Batch& batch, Backend& backend, const Cancelled& cancelled = {});

/// Why a step takes the time that it does, beside float32's.
std::string explainTime(const StepProfile& profile, const StepProfile& float32);

}  // namespace mantissa
