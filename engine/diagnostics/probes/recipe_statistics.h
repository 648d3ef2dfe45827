#pragma once

#include <optional>
#include <string>

#include "engine/numerics/recipe.h"

namespace mantissa {

/// What quantization does to one operand. Of a layer's several products, each figure is the worst.
struct OperandStatistics {
    /// Without any error, the signal-to-noise ratio is this many decibels.
    static constexpr float kExact = 150;

    /// The shares of the values other than zero that become zero, and that are cut off at the largest element.
    float flushed = 0, saturated = 0;
    float outlierRatio = 0;        // Its amax over its root mean square.
    float signalToNoise = kExact;  // In decibels.

    void keepWorst(const OperandStatistics& other);

    bool operator==(const OperandStatistics&) const = default;
};

/// What one recipe does to one layer, or would do.
struct RecipeStatistics {
    std::string recipe;
    /// By OperandRole. Empty for an operand that is not quantized, or whose product is not computed.
    std::array<std::optional<OperandStatistics>, kOperandRoles.size()> operands{};
    /// The standard deviation that the forward pass's quantization adds to the batch's loss, to first order. It is 0
    /// without a backward pass.
    double lossNoise = 0;
    double multiplications = 0;  // Of the forward products that the recipe applies to.

    const std::optional<OperandStatistics>& operator[](OperandRole role) const {
        return operands.at(static_cast<size_t>(role));
    }
    /// Returns each figure at its worst over the operands.
    OperandStatistics worst() const;
    /// Returns the operand with the lowest signal-to-noise ratio.
    OperandRole noisiest() const;

    bool operator==(const RecipeStatistics&) const = default;
};

/// Estimates each layer's part of the harm that a recipe does to a model. The parts add up to 1.
class HarmShares {
public:
    void addLayer(const RecipeStatistics& layer);
    /// `layer` may be under another recipe than those that were added, to see how much of the harm would be left.
    double of(const RecipeStatistics& layer) const;

private:
    double lossVariance_ = 0, noise_ = 0;
};

}  // namespace mantissa
