#pragma once

// What a probe finds in each layer.

#include <span>

#include "engine/numerics/policy.h"

namespace mantissa {

/// Values before rounding, counted by exponent and by what their format makes of them.
struct Exponents {
    int lowest = 0;  // The exponent of the first count.
    std::vector<int64_t> counts{};
    int64_t zeros = 0, notFinite = 0;  // These have no exponent.
    int64_t overflowed = 0, subnormal = 0, flushed = 0;
    double largest = 0;

    /// Of the values that have an exponent.
    int64_t total() const;
    bool empty() const { return counts.empty() && zeros == 0 && notFinite == 0; }
    /// Of those. Empty if there are no values at all.
    std::optional<double> share(int64_t count) const;
    void operator+=(const Exponents& other);

    bool operator==(const Exponents&) const = default;
};

struct LayerFigures {
    std::string layer;
    Policy policy{};
    std::optional<double> divergence{};
    /// Against float32 on the same weights. A layer's gradient is that of its variables, or else of its output.
    std::optional<double> outputError{}, gradientError{}, gradientCosine{};
    std::optional<double> gradientNorm{};  // Unscaled.
    std::optional<double> lostUpdates{};
    /// Of all that its operations round to the compute format, and to the gradient format. Gradients are scaled.
    Exponents outputs{}, gradients{};
    Exponents updates{};

    bool operator==(const LayerFigures&) const = default;
};

struct ProbeRecord {
    int64_t step = 0;
    double lossScale = 1;
    std::vector<LayerFigures> layers{};  // In the order in which they work.

    /// Null if there is none.
    const LayerFigures* find(const std::string& layer) const;

    bool operator==(const ProbeRecord&) const = default;
};

/// One number for each layer.
struct Measure {
    enum class Scale { Logarithmic, Share, Cosine };

    const char* key;
    const char* title;
    Scale scale;
    /// Empty where it does not apply.
    std::optional<double> (*of)(const LayerFigures&);

    std::string describe(double value) const;
};

std::span<const Measure> measures();

}  // namespace mantissa
