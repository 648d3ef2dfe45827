#include "engine/diagnostics/probes/probe_record.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/diagnostics/findings.h"

namespace mantissa {
namespace {

std::optional<double> largestOf(const ExponentCounts& exponents) {
    return exponents.empty() ? std::nullopt : std::optional(exponents.largest);
}

template <float OperandStatistics::* Figure>
std::optional<double> worstOperandFigure(const LayerStatistics& layer) {
    return layer.ownRecipe ? std::optional<double>(layer.ownRecipe->worst().*Figure) : std::nullopt;
}

}  // namespace

int64_t ExponentCounts::total() const {
    return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

std::optional<double> ExponentCounts::fraction(int64_t count) const {
    if (empty()) return std::nullopt;
    return static_cast<double>(count) / static_cast<double>(std::max<int64_t>(total(), 1));
}

double ExponentCounts::quantile(double fraction) const {
    double below = fraction * static_cast<double>(total()), exponent = lowest;
    for (const int64_t each : counts) {
        const auto count = static_cast<double>(each);
        if (below < count) return exponent + below / count;
        below -= count;
        ++exponent;
    }
    return exponent;
}

void ExponentCounts::operator+=(const ExponentCounts& other) {
    if (counts.empty()) lowest = other.lowest;
    if (!other.counts.empty()) {
        counts.insert(counts.begin(), std::max(0, lowest - other.lowest), 0);
        lowest = std::min(lowest, other.lowest);
        const size_t offset = other.lowest - lowest;
        counts.resize(std::max(counts.size(), offset + other.counts.size()));
        for (size_t i = 0; i < other.counts.size(); ++i) counts[offset + i] += other.counts[i];
    }
    zeros += other.zeros;
    notFinite += other.notFinite;
    overflowed += other.overflowed;
    subnormal += other.subnormal;
    flushed += other.flushed;
    if (other.largest > largest || std::isnan(other.largest)) largest = other.largest;
}

std::optional<double> LayerStatistics::headroom() const {
    if (policy.compute.exponentBits >= kFloat32.exponentBits || outputs.empty() || outputs.largest == 0)
        return std::nullopt;
    return std::log2(policy.compute.largest() / outputs.largest);
}

std::vector<const LayerStatistics*> worstFirst(const ProbeRecord& probe, std::span<const std::string> named) {
    std::vector<const LayerStatistics*> layers;
    layers.reserve(probe.layers.size());
    for (const LayerStatistics& layer : probe.layers) layers.push_back(&layer);
    std::ranges::stable_sort(layers, {}, [&](const LayerStatistics* layer) {
        const bool overflows = layer->outputs.overflowed + layer->gradients.overflowed > 0;
        const double lost = layer->policy.variable.holds(kFloat32) ? 0 : std::fmax(0, layer->lostUpdates.value_or(0));
        return std::tuple(std::ranges::find(named, layer->layer) - named.begin(), !overflows,
                          -std::fmax(layer->addedError.value_or(0), lost * lost * lost));
    });
    return layers;
}

const RecipeStatistics* LayerStatistics::under(const std::string& recipe) const {
    if (ownRecipe && ownRecipe->recipe == recipe) return &*ownRecipe;
    const auto found = std::ranges::find(otherRecipes, recipe, &RecipeStatistics::recipe);
    return found == otherRecipes.end() ? nullptr : &*found;
}

std::vector<RankedLayer> rankUnderRecipe(const ProbeRecord& probe, const std::string& recipe) {
    std::vector<RankedLayer> ranked;
    HarmShares shares;
    double multiplications = 0;
    for (const LayerStatistics& layer : probe.layers) {
        const RecipeStatistics* const statistics = layer.under(recipe);
        if (statistics == nullptr) continue;
        ranked.push_back({&layer, statistics});
        shares.addLayer(*statistics);
        multiplications += statistics->multiplications;
    }
    for (RankedLayer& each : ranked) {
        each.harmShare = shares.of(*each.statistics);
        each.arithmeticShare = each.statistics->multiplications / std::max(multiplications, 1.0);
    }
    std::ranges::stable_sort(ranked, std::greater{}, &RankedLayer::harmShare);
    return ranked;
}

const LayerStatistics* ProbeRecord::find(const std::string& layer) const {
    const auto found = std::ranges::find(layers, layer, &LayerStatistics::layer);
    return found == layers.end() ? nullptr : &*found;
}

std::string Measure::describe(double value) const {
    if (scale == Scale::Bits && value < 0) return "overflows";
    if (!std::isfinite(value)) return std::isnan(value) ? "NaN" : "infinite";
    if (scale == Scale::Bits) return fmt::format("{:.1f} bits", value);
    if (scale == Scale::Decibels) return fmt::format("{:.1f} dB", value);
    if (scale == Scale::Cosine) return fmt::format("{:.5f}", value);
    return scale == Scale::Fraction ? describePercent(value) : describeMagnitude(value);
}

double Measure::severityOf(double value) const {
    if (scale == Scale::Decibels) return std::pow(10.0, -value / 20);
    return scale == Scale::Bits ? std::exp2(-value) : scale == Scale::Cosine ? 1 - value : value;
}

double Measure::valueOf(double severity) const {
    if (scale == Scale::Decibels) return -20 * std::log10(severity);
    return scale == Scale::Bits ? -std::log2(severity) : severityOf(severity);
}

std::span<const Measure> measures() {
    using enum Measure::Scale;
    static constexpr auto kAll = std::to_array<Measure>({
        {"gradient_error", "Local error of the gradient", Logarithmic,
         [](const LayerStatistics& f) { return f.gradientError; }},
        {"output_error", "Local error of the output", Logarithmic,
         [](const LayerStatistics& f) { return f.outputError; }},
        {"gradient_cosine", "Cosine to float32's gradient", Cosine,
         [](const LayerStatistics& f) { return f.gradientCosine; }},
        {"divergence", "Divergence", Logarithmic, [](const LayerStatistics& f) { return f.divergence; }},
        {"gradient_norm", "Gradient norm", Logarithmic, [](const LayerStatistics& f) { return f.gradientNorm; }},
        {"lost_updates", "Lost updates", Fraction, [](const LayerStatistics& f) { return f.lostUpdates; }},
        {"largest_output", "Largest output", Logarithmic,
         [](const LayerStatistics& f) { return largestOf(f.outputs); }},
        {"outputs_overflowed", "Outputs that overflow", Fraction,
         [](const LayerStatistics& f) { return f.outputs.fraction(f.outputs.overflowed); }},
        {"outputs_subnormal", "Outputs that are subnormal", Fraction,
         [](const LayerStatistics& f) { return f.outputs.fraction(f.outputs.subnormal); }},
        {"outputs_flushed", "Outputs that flush to zero", Fraction,
         [](const LayerStatistics& f) { return f.outputs.fraction(f.outputs.flushed); }},
        {"largest_gradient", "Largest scaled gradient", Logarithmic,
         [](const LayerStatistics& f) { return largestOf(f.gradients); }},
        {"gradients_overflowed", "Gradients that overflow", Fraction,
         [](const LayerStatistics& f) { return f.gradients.fraction(f.gradients.overflowed); }},
        {"gradients_subnormal", "Gradients that are subnormal", Fraction,
         [](const LayerStatistics& f) { return f.gradients.fraction(f.gradients.subnormal); }},
        {"gradients_flushed", "Gradients that flush to zero", Fraction,
         [](const LayerStatistics& f) { return f.gradients.fraction(f.gradients.flushed); }},
        {"largest_update", "Largest update", Logarithmic,
         [](const LayerStatistics& f) { return largestOf(f.updates); }},
        {"updates_overflowed", "Updates that overflow", Fraction,
         [](const LayerStatistics& f) { return f.updates.fraction(f.updates.overflowed); }},
        {"updates_subnormal", "Updates that are subnormal", Fraction,
         [](const LayerStatistics& f) { return f.updates.fraction(f.updates.subnormal); }},
        {"updates_flushed", "Updates that flush to zero", Fraction,
         [](const LayerStatistics& f) { return f.updates.fraction(f.updates.flushed); }},
        {"added_error", "Error that the layer adds", Logarithmic,
         [](const LayerStatistics& f) { return f.addedError; }},
        {"headroom", "Headroom", Bits, [](const LayerStatistics& f) { return f.headroom(); }},
        {"operands_flushed", "Scaled operands that flush to zero", Fraction,
         worstOperandFigure<&OperandStatistics::flushed>},
        {"operands_saturated", "Scaled operands that saturate", Fraction,
         worstOperandFigure<&OperandStatistics::saturated>},
        {"operand_outlier_ratio", "Operands' largest value over their RMS", Logarithmic,
         worstOperandFigure<&OperandStatistics::outlierRatio>},
        {"operand_snr", "Operands' signal-to-noise ratio", Decibels,
         worstOperandFigure<&OperandStatistics::signalToNoise>},
    });
    return kAll;
}

}  // namespace mantissa
