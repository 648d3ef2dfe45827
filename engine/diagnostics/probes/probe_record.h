#pragma once

// What a probe finds in each layer.

#include <span>

#include "engine/diagnostics/probes/recipe_statistics.h"
#include "engine/numerics/policy.h"

namespace mantissa {

/// A histogram of values before rounding, by binary exponent, with the numbers that their format would spoil.
struct ExponentCounts {
    int lowest = 0;  // The exponent of the first count.
    std::vector<int64_t> counts{};
    int64_t zeros = 0, notFinite = 0;  // These values have no exponent.
    int64_t overflowed = 0, subnormal = 0, flushed = 0;
    double largest = 0;

    /// Returns the number of values that have an exponent.
    int64_t total() const;
    bool empty() const { return counts.empty() && zeros == 0 && notFinite == 0; }
    /// Returns `count` as a fraction of total(). Empty if there are no values at all.
    std::optional<double> fraction(int64_t count) const;
    /// Returns the base-2 logarithm of the magnitude below which that fraction of the counted values lie.
    double quantile(double fraction) const;
    void operator+=(const ExponentCounts& other);

    bool operator==(const ExponentCounts&) const = default;
};

/// If a smaller fraction of a narrow variable's updates is lost, the larger ones still move the weights.
inline constexpr double kHarmfulLostFraction = 0.75;

/// What one probe measured in one layer.
struct LayerStatistics {
    std::string layer;
    Policy policy{};
    /// The relative distance of the layer's weights from the twin's.
    std::optional<double> divergence{};
    /// These compare with float32 on the same weights. A layer's gradient is that of its variables, or else its
    /// output's.
    std::optional<double> outputError{}, gradientError{}, gradientCosine{};
    std::optional<double> gradientNorm{};  // Without the loss scale.
    /// The fraction of non-zero updates that changed nothing.
    std::optional<double> lostUpdates{};
    /// Everything that its operations round to the compute format, and to the gradient format. Gradients are scaled.
    ExponentCounts outputs{}, gradients{};
    ExponentCounts updates{};
    /// The part of its output's error that the layer itself adds, relative to the output's spread, and at most 1.
    std::optional<double> addedError{};
    /// What its recipe does to its operands, and in some probes what other recipes would do.
    std::optional<RecipeStatistics> ownRecipe{};
    std::vector<RecipeStatistics> otherRecipes{};

    /// Returns null if the probe has no figures for the recipe of that name in this layer.
    const RecipeStatistics* under(const std::string& recipe) const;

    /// Returns how many times its largest value could double before it overflows. Empty if it has float32's range.
    std::optional<double> headroom() const;

    bool operator==(const LayerStatistics&) const = default;
};

struct ProbeRecord {
    int64_t step = 0;
    double lossScale = 1;
    std::vector<LayerStatistics> layers{};  // In topological order.

    /// Returns null if the probe has no such layer.
    const LayerStatistics* find(const std::string& layer) const;

    bool operator==(const ProbeRecord&) const = default;
};

/// Returns the probe's layers with the worst first: one that overflows, and else by the error that it adds and the
/// updates that it loses. Layers in `named` come before all others, in that order.
std::vector<const LayerStatistics*> worstFirst(const ProbeRecord& probe, std::span<const std::string> named = {});

/// A layer under one recipe, with its shares of the model's estimated harm and of the arithmetic that the recipe
/// narrows.
struct RankedLayer {
    const LayerStatistics* layer;
    const RecipeStatistics* statistics;
    double harmShare = 0, arithmeticShare = 0;
};

/// Returns the layers that the recipe of that name applies to, the most harmful first. It is empty if the probe has no
/// figures for it.
std::vector<RankedLayer> rankUnderRecipe(const ProbeRecord& probe, const std::string& recipe);

/// A quantity that plots and tables show for each layer, such as its gradient norm.
struct Measure {
    enum class Scale { Logarithmic, Fraction, Cosine, Bits, Decibels };

    const char* key;
    const char* title;
    Scale scale;
    /// Reads the quantity. The result is empty where it does not apply.
    std::optional<double> (*of)(const LayerStatistics&);

    std::string describe(double value) const;
    /// Converts a value to one that is 0 at best, and higher the worse it is. valueOf() converts it back.
    double severityOf(double value) const;
    double valueOf(double severity) const;
};

std::span<const Measure> measures();

}  // namespace mantissa
