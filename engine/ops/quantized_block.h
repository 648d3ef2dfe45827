#pragma once

#include <string_view>
#include <vector>

#include "engine/numerics/recipe.h"

namespace mantissa {

/// A few numbers that share one scale, as the Numbers page and lessons show them.
struct QuantizedBlock {
    static constexpr size_t kMaxValues = 128;

    Quantization quantization{};
    std::vector<float> given{}, stored{};
    double scale = 1;
    int64_t flushed = 0, saturated = 0;

    /// Reads numbers between spaces or commas, and quantizes them as the recipe does a layer's input. They stand for
    /// the whole tensor too. Throws InputError.
    static QuantizedBlock of(std::string_view numbers, const Recipe& recipe);

    double element(size_t index) const {
        return roundTo(stored[index] / scale, quantization.element, {.saturates = true});
    }
    /// Returns the norm of the errors over that of the values.
    double relativeError() const;
    /// Returns the scale as a number, or as "2^-8" if it is a power of two.
    std::string describeScale() const;
};

}  // namespace mantissa
