#include "engine/runs/watched/narrower_formats.h"

#include <algorithm>
#include <cmath>

#include "engine/runs/watched/log_entries.h"

namespace mantissa {
namespace {

/// Most tensors harmlessly lose a few of their smallest values, and gradients span many more powers of two than
/// outputs.
constexpr double kNotableFlushedOutputs = 0.1, kNotableFlushedGradients = 0.5;

/// Returns the exponent of the largest power of two by which `largest` can be multiplied and still fit.
int shiftToFit(double largest, Format format) {
    return largest > 0 ? std::ilogb(std::min(format.largest() / largest, 1e300)) : 0;
}

class NarrowerFormats {
public:
    std::vector<Cause> take() && {
        std::ranges::stable_sort(found_, std::greater{}, [](const Cause& cause) { return cause.finding.value; });
        return std::move(found_);
    }

    void checkOverflow(const LayerStatistics& layer, FindingKind kind, Format format) {
        const double largest = layer.outputs.largest;
        if (!(largest > format.largest())) return;
        found_.push_back({layer.layer,
                          StepPass::Forward,
                          fmt::format("the values of {} reach {}, which would overflow {} at {}", layer.layer,
                                      describeMagnitude(largest), format.name(), describeMagnitude(format.largest())),
                          {kind, "its output", largest, format}});
    }

    void checkFlush(const LayerStatistics& layer, StepPass pass, FindingKind kind, Format format, int shift,
                    const char* scaling) {
        const bool isForward = pass == StepPass::Forward;
        ExponentCounts values = isForward ? layer.outputs : layer.gradients;
        countLossesIn(format, values, shift);
        const double fraction = values.fraction(values.flushed).value_or(0);
        if (fraction < (isForward ? kNotableFlushedOutputs : kNotableFlushedGradients)) return;
        found_.push_back(
            {layer.layer,
             pass,
             fmt::format("{} would flush {} of the {} of {} to zero{}", format.name(), describePercent(fraction),
                         isForward ? "values" : "gradients", layer.layer, scaling),
             {kind, isForward ? "its output" : "its gradients", fraction, format}});
    }

private:
    std::vector<Cause> found_;
};

}  // namespace

std::vector<Cause> findLossesInNarrowerFormats(const ProbeRecord& probe) {
    using enum FindingKind;
    using enum StepPass;
    std::vector<const LayerStatistics*> layers;
    double largestGradient = 0;
    for (const LayerStatistics& layer : probe.layers) {
        const bool isFinite = std::isfinite(layer.outputs.largest) && std::isfinite(layer.gradients.largest);
        if (layer.policy.compute.exponentBits < kFloat32.exponentBits || !isFinite) continue;
        layers.push_back(&layer);
    }
    // What a mixed-precision job keeps in float32, such as its residual stream, stays so under float16 or FP8 too.
    const auto isWide = [](const LayerStatistics* layer) { return layer->policy.compute.holds(kFloat32); };
    if (std::ranges::any_of(probe.layers, [&](const LayerStatistics& layer) { return !isWide(&layer); }))
        std::erase_if(layers, isWide);
    for (const LayerStatistics* layer : layers) largestGradient = std::max(largestGradient, layer->gradients.largest);

    NarrowerFormats formats;
    const char* const scaled = ", even with the tensor scaled to fit";
    for (const LayerStatistics* layer : layers) {
        formats.checkOverflow(*layer, Float16Overflow, kFloat16);
        formats.checkFlush(*layer, Forward, Float16Flush, kFloat16, 0, "");
        formats.checkFlush(*layer, Backward, Float16Flush, kFloat16, shiftToFit(largestGradient, kFloat16),
                           ", even at the highest loss scale");
        formats.checkOverflow(*layer, Float8Overflow, kFloat8E4m3);
        formats.checkFlush(*layer, Forward, Float8Flush, kFloat8E4m3, shiftToFit(layer->outputs.largest, kFloat8E4m3),
                           scaled);
        formats.checkFlush(*layer, Backward, Float8Flush, kFloat8E5m2,
                           shiftToFit(layer->gradients.largest, kFloat8E5m2), scaled);
    }
    return std::move(formats).take();
}

}  // namespace mantissa
