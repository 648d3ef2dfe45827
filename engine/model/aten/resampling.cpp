// Interpolation and adaptive pooling. Both make each output from a few inputs, one axis at a time.

#include <algorithm>

#include "engine/model/aten/aten_call.h"
#include "engine/ops/indexing.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// The inputs along one axis that make up one output, with their weights.
using Taps = std::vector<std::pair<int64_t, double>>;

/// Gathers each output's taps side by side, as [outer, outputs, taps, inner]. An output with fewer repeats its last.
Expr gatheredTaps(const AtenTensor& x, size_t axis, const std::vector<Taps>& outputs, std::vector<double>& weights) {
    size_t most = 0;
    for (const Taps& taps : outputs) most = std::max(most, taps.size());
    std::vector<double> positions;
    for (const Taps& taps : outputs) {
        for (size_t i = 0; i < most; ++i) {
            positions.push_back(static_cast<double>(
                std::clamp<int64_t>(taps.at(std::min(i, taps.size() - 1)).first, 0, x.size(axis) - 1)));
            weights.push_back(i < taps.size() ? taps[i].second : 0);
        }
    }
    const Expr lines = aroundAxis(takenAt(x, axis, positions).stored(), x.order()[axis]);
    return lines.view({lines.shape()[0], std::ssize(outputs), static_cast<int64_t>(most), lines.shape()[2]});
}

/// Each output is the weighted sum of its taps, or else their maximum.
AtenTensor resampledAlong(const AtenTensor& x, size_t axis, const std::vector<Taps>& outputs, bool isMaximum = false) {
    std::vector<double> weights;
    const Expr taps = gatheredTaps(x, axis, outputs, weights);
    Program& program = taps.program();
    Shape shape = x.stored().shape();
    shape[x.order()[axis]] = std::ssize(outputs);
    if (taps.shape()[2] == 1) return x.with(taps.view(shape));
    if (isMaximum) return x.with(amax(taps, {2}).view(shape));
    const Expr factors(program,
                       program.constant({{1, taps.shape()[1], taps.shape()[2], 1}, accumulatorFor(taps.format())},
                                        std::move(weights)));
    return x.with(sum(taps * factors, {2}).view(shape));
}

void requireOutputSize(double size) {
    constexpr double kMaxOutputs = 1 << 22;
    if (!(size >= 1 && size <= kMaxOutputs)) refuse("its output would have a size of {}.", size);
}

AtenOperation adaptivePooling(size_t axes, bool isMaximum) {
    return single([=](AtenCall& call) {
        const AtenTensor given = call.tensor();
        const Shape sizes = call.integers("output_size");
        AtenTensor x = given;
        AxisList global;
        for (size_t i = 0; i < axes; ++i) {
            const size_t axis = x.rank() - axes + i;
            const int64_t inputs = x.size(axis), count = sizes.at(i);
            requireOutputSize(static_cast<double>(count));
            if (count == 1) global.push_back(axis);
            if (count == 1 || count == inputs) continue;
            std::vector<Taps> outputs(count);
            for (int64_t output = 0; output < count; ++output) {
                const int64_t first = output * inputs / count, end = ((output + 1) * inputs + count - 1) / count;
                for (int64_t input = first; input < end; ++input)
                    outputs[output].emplace_back(input, 1 / static_cast<double>(end - first));
            }
            x = resampledAlong(x, axis, outputs, isMaximum);
        }
        if (!global.empty()) x = x.with((isMaximum ? amax : mean)(x.stored(), x.storedAxes(global)));
        return x.castLike(given.type());
    });
}

enum class Interpolation { Nearest, NearestExact, Linear, Cubic, LinearAntialiased, CubicAntialiased };

/// Keys's cubic convolution.
double cubicWeight(double distance, double a) {
    const double x = std::abs(distance);
    return x < 1 ? ((a + 2) * x - a - 3) * x * x + 1 : x < 2 ? a * (x - 1) * (x - 2) * (x - 2) : 0;
}

/// The filter is widened when downsampling, and its weights inside the image are normalised.
Taps antialiasedTaps(bool isCubic, int64_t output, double scale, int64_t inputs) {
    const double centre = scale * (static_cast<double>(output) + 0.5), width = std::max(scale, 1.0),
                 reach = width * (isCubic ? 2 : 1);
    Taps taps;
    double total = 0;
    const auto end = static_cast<int64_t>(std::min(centre + reach + 0.5, static_cast<double>(inputs)));
    for (auto input = static_cast<int64_t>(std::max(centre - reach + 0.5, 0.0)); input < end; ++input) {
        const double distance = (static_cast<double>(input) + 0.5 - centre) / width;
        total += taps.emplace_back(input, isCubic ? cubicWeight(distance, -0.5) : std::max(1 - std::abs(distance), 0.0))
                     .second;
    }
    for (auto& tap : taps) tap.second /= total;
    return taps;
}

/// `scale` is the inputs for each output. Positions are computed in float32, as ATen does.
Taps interpolationTaps(Interpolation kind, int64_t output, float scale, bool alignsCorners, int64_t inputs) {
    using enum Interpolation;
    const auto at = static_cast<float>(output);
    if (kind == Nearest || kind == NearestExact)
        return {{static_cast<int64_t>((kind == Nearest ? at : at + 0.5F) * scale), 1}};
    if (kind == LinearAntialiased || kind == CubicAntialiased)
        return antialiasedTaps(kind == CubicAntialiased, output, scale, inputs);
    const double source = alignsCorners ? scale * at : scale * (at + 0.5F) - 0.5F,
                 fraction = source - std::floor(source);
    const auto left = static_cast<int64_t>(std::floor(source));
    if (kind == Linear) return {{left, 1 - fraction}, {left + 1, fraction}};
    Taps taps;
    for (int64_t i = -1; i <= 2; ++i)
        taps.emplace_back(left + i, cubicWeight(static_cast<double>(i) - fraction, -0.75));
    return taps;
}

AtenOperation interpolation(size_t axes, Interpolation kind) {
    return single([=](AtenCall& call) {
        const AtenTensor given = call.tensor(call.has("input") ? "input" : "self");
        const std::vector<double> sizes = call.reals("output_size"), factors = call.reals("scale_factors");
        const bool alignsCorners = call.flag("align_corners");
        AtenTensor x = given;
        for (size_t i = 0; i < axes; ++i) {
            const size_t axis = x.rank() - axes + i;
            const auto inputs = static_cast<double>(x.size(axis));
            const double count = sizes.empty() ? std::floor(inputs * factors.at(i)) : sizes.at(i);
            requireOutputSize(count);
            const double scale = alignsCorners   ? (inputs - 1) / std::max(count - 1, 1.0)
                                 : sizes.empty() ? 1 / factors[i]
                                                 : inputs / count;
            if (count == inputs && scale == 1) continue;
            std::vector<Taps> outputs(static_cast<size_t>(count));
            for (int64_t output = 0; Taps & taps : outputs)
                taps = interpolationTaps(kind, output++, static_cast<float>(scale), alignsCorners, x.size(axis));
            x = resampledAlong(x, axis, outputs);
        }
        return x.castLike(given.type());
    });
}

}  // namespace

AtenOperations atenResampling() {
    using enum Interpolation;
    AtenOperations all{{"upsample_linear1d", interpolation(1, Linear)},
                       {"upsample_bilinear2d", interpolation(2, Linear)},
                       {"upsample_trilinear3d", interpolation(3, Linear)},
                       {"upsample_bicubic2d", interpolation(2, Cubic)},
                       {"_upsample_bilinear2d_aa", interpolation(2, LinearAntialiased)},
                       {"_upsample_bicubic2d_aa", interpolation(2, CubicAntialiased)}};
    for (size_t axes = 1; axes <= 3; ++axes) {
        all[fmt::format("upsample_nearest{}d", axes)] = interpolation(axes, Nearest);
        all[fmt::format("_upsample_nearest_exact{}d", axes)] = interpolation(axes, NearestExact);
        all[fmt::format("adaptive_avg_pool{}d", axes)] = adaptivePooling(axes, false);
        all[fmt::format("adaptive_max_pool{}d", axes)] = adaptivePooling(axes, true);
    }
    return all;
}

}  // namespace mantissa
