#pragma once

#include <numbers>

#include "engine/numerics/rounding_definition.h"
#include "engine/ops/image_operations.h"
#include "engine/ops/math/elementary_functions.h"

namespace mantissa::math {

/// Computes the interpolation weights of a Resample. Weights that fall outside the image are dropped, and the rest are
/// normalised to sum to 1.
class Resampler {
public:
    Resampler(const Resample& op, const Shape& x, const Shape& y)
        : options_(op.options),
          inputs_((op.backward ? y : x)[1]),
          outputs_((op.backward ? x : y)[1]),
          filterScale_(options_.antialias && inputs_ > outputs_
                           ? static_cast<double>(inputs_) / static_cast<double>(outputs_)
                           : 1),
          support_(radiusOf(options_.filter) * filterScale_) {}

    int64_t outputs() const { return outputs_; }

    /// Calls visit(input, weight) for each weight of one output that is not zero.
    template <class Visit>
    MANTISSA_PORTABLE void forEachSource(int64_t output, const Visit& visit) const {
        const double exact =
            (static_cast<double>(output) + 0.5) * static_cast<double>(inputs_) / static_cast<double>(outputs_);
        const double centre =
            clamped(definition::rounded(exact, options_.coordinates, {}, 0), 0.0, static_cast<double>(inputs_));
        if (centre != centre) return visit(int64_t{0}, centre);
        if (options_.filter == Filter::Nearest) return visit(clampedIndex(centre, inputs_), 1.0);
        const int64_t first = clampedIndex(centre - support_, inputs_), last = clampedIndex(centre + support_, inputs_);
        double total = 0;
        for (int64_t i = first; i <= last; ++i) total += weightAt(i, centre);
        for (int64_t i = first; i <= last; ++i) {
            if (const double weight = weightAt(i, centre); weight != 0) visit(i, weight / total);
        }
    }

    /// Calls visit(output, weight) for each output that reads one input. The coordinates must be float32 or float64.
    template <class Visit>
    MANTISSA_PORTABLE void forEachOutput(int64_t input, const Visit& visit) const {
        const double centre = static_cast<double>(input) + 0.5,
                     scale = static_cast<double>(outputs_) / static_cast<double>(inputs_);
        const int64_t last = clampedIndex((centre + support_ + 1) * scale, outputs_);
        for (int64_t output = clampedIndex((centre - support_ - 1) * scale, outputs_); output <= last; ++output) {
            forEachSource(output, [&](int64_t source, double weight) {
                if (source == input) visit(output, weight);
            });
        }
    }

private:
    MANTISSA_PORTABLE static double radiusOf(Filter filter) {
        using enum Filter;
        return filter == Lanczos5 ? 5 : filter == Lanczos3 ? 3 : filter == Bicubic ? 2 : 1;
    }

    MANTISSA_PORTABLE static int64_t clampedIndex(double position, int64_t size) {
        return static_cast<int64_t>(clamped(position, 0.0, static_cast<double>(size - 1)));
    }

    MANTISSA_PORTABLE double weightAt(int64_t input, double centre) const {
        const double x = std::abs(static_cast<double>(input) + 0.5 - centre) / filterScale_,
                     radius = radiusOf(options_.filter);
        if (x >= radius) return 0;
        if (x == std::floor(x)) return x == 0 ? 1 : 0;
        if (options_.filter == Filter::Bilinear) return 1 - x;
        // Keys's cubic convolution, with a = -1/2.
        if (options_.filter == Filter::Bicubic)
            return x < 1 ? 1 + x * x * (1.5 * x - 2.5) : -0.5 * (x - 1) * (x - 2) * (x - 2);
        const double angle = std::numbers::pi * x;
        return radius * std::sin(angle) * std::sin(angle / radius) / (angle * angle);
    }

    ResampleOptions options_;
    int64_t inputs_, outputs_;
    double filterScale_, support_;
};

}  // namespace mantissa::math
