#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/lowering.h"
#include "engine/project/training_config.h"

namespace mantissa {

/// The changes that the advisor can make to a variant, the cheapest first.
struct Remedies {
    bool dynamicScale = false;
    /// Starts a dynamic scale here, and lets it grow only at the usual interval, so that few steps are skipped.
    std::optional<double> settledScale{};
    bool float32Loss = false;
    bool masterWeights = false;
    /// The layers to widen, in the order that they were chosen. Each mention applies nextWiderPolicy() once.
    std::vector<std::string> layers{};

    /// `model` is the variant, lowered.
    Variant applyTo(Variant variant, const LoweredModel& model) const;
    /// Returns a phrase such as "master weights, and norm widened", or "the policy as it is".
    std::string describe() const;

    auto operator<=>(const Remedies&) const = default;
};

/// Returns the layers without repeats, each where it first appears.
std::vector<std::string> distinct(const std::vector<std::string>& layers);
/// Names a few layers, and only counts many.
std::string describeLayers(const std::vector<std::string>& layers, size_t mostNamed = 12);

/// Returns the next wider policy: a recipe of under 8 bits becomes MXFP8, any other recipe is dropped, a format of
/// under 16 bits becomes the 16-bit one that holds it, and anything else becomes float32.
Policy nextWiderPolicy(const Policy& policy);
/// Whether there is a wider policy to give a layer.
bool canBeWidened(const Policy& policy);
/// Whether `policy` is wider than `other` in something that the layer uses. `other` has a recipe only if that touches
/// the layer.
bool isWider(const Policy& policy, const Policy& other, bool hasVariables);
bool hasNarrowVariables(const LoweredModel& model);

}  // namespace mantissa
