#pragma once

#include <cmath>
#include <optional>

#include "engine/training/runner.h"

namespace mantissa {

/// A layer's largest value in a forward pass, before it is rounded.
struct LayerRange {
    std::string layer;
    double largest;
    Format format;

    double headroom() const { return std::log2(format.largest() / largest); }
};

/// Measures the forward pass of a run's first step as its probe would, in a small part of a trial's time.
class RangeCheck {
public:
    /// The weights must outlive it.
    RangeCheck(Task task, const Weights& weights, Batch first, Backend& backend)
        : task_(std::move(task)), weights_(weights), first_(std::move(first)), arena_(backend) {}

    /// Returns the layers with less than that many bits of headroom, in the order in which they run. One that overflows
    /// counts only if the loss is then not finite.
    std::vector<LayerRange> findTightLayers(const Policies& policies, double headroom);

private:
    Task task_;
    const Weights& weights_;
    Batch first_;
    Arena arena_;
    std::optional<Runner> runner_;
};

}  // namespace mantissa
