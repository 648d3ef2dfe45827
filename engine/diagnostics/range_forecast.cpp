#include "engine/diagnostics/range_forecast.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

namespace mantissa {
namespace {

using Track = std::vector<RangeForecaster::Point>;

/// A trend is fitted over this many doublings of the step, to points that are at least kPointSpacing apart.
constexpr double kTrendWindow = 1.4, kPointSpacing = 0.15;
/// A smaller change over the window, in bits, may be no more than the difference between batches.
constexpr double kLeastChange = 1;

void addPoint(Track& track, int64_t step, const ExponentCounts& values) {
    constexpr double kTypicalQuantile = 0.9;
    const RangeForecaster::Point point{std::log2(step), values.quantile(kTypicalQuantile), std::log2(values.largest)};
    // The newest point is always kept, and takes the place of one that is too close to its own predecessor.
    if (track.size() >= 2 && track.back().step - track.end()[-2].step < kPointSpacing) track.pop_back();
    track.push_back(point);
    while (track.size() > 2 && point.step - track.front().step > kTrendWindow) track.erase(track.begin());
}

/// A least-squares line through a track.
struct Trend {
    double slope = 0;              // In bits for each doubling of the step.
    double typical = 0, peak = 0;  // At the last point. The peak allows for the worst batch so far.

    explicit Trend(const Track& track) {
        const auto count = static_cast<double>(track.size());
        double meanStep = 0, meanTypical = 0, squares = 0, margin = 0;
        for (const auto& point : track) {
            meanStep += point.step / count;
            meanTypical += point.typical / count;
            margin = std::max(margin, point.largest - point.typical);
        }
        for (const auto& point : track) {
            slope += (point.step - meanStep) * (point.typical - meanTypical);
            squares += (point.step - meanStep) * (point.step - meanStep);
        }
        slope = squares > 0 ? slope / squares : 0;
        typical = meanTypical + slope * (track.back().step - meanStep);
        peak = typical + margin;
    }
};

/// Where a track's trend meets an end of its format's range.
struct Crossing {
    FindingKind kind;
    double step, bitsLeft, slope;
};

std::optional<Crossing> crossingOf(const Track& track, Format format) {
    const Trend trend(track);
    if (!(std::abs(trend.slope) * (track.back().step - track.front().step) >= kLeastChange)) return std::nullopt;
    const bool grows = trend.slope > 0;
    const double bitsLeft = std::max(
        0.0, grows ? std::log2(format.largest()) - trend.peak : trend.typical - std::log2(format.smallestSubnormal()));
    constexpr double kMaxDoublings = 50;
    const double doublings = track.back().step + bitsLeft / std::abs(trend.slope);
    if (doublings > kMaxDoublings) return std::nullopt;
    return Crossing{grows ? FindingKind::OverflowAhead : FindingKind::VanishingAhead, std::exp2(doublings), bitsLeft,
                    std::abs(trend.slope)};
}

EventRecord forecastEvent(int64_t step, const std::string& layer, StepPass pass, Format format,
                          const Crossing& crossing) {
    const double unit = std::pow(10, std::max(0.0, std::floor(std::log10(crossing.step)) - 1));
    const double rounded = std::max(std::round(crossing.step / unit) * unit, static_cast<double>(step + 1));
    const bool grows = crossing.kind == FindingKind::OverflowAhead;
    const char* const tensors = pass == StepPass::Forward ? "values" : "gradients";
    return EventRecord::about(
        {layer, pass, "", {crossing.kind, fmt::format("its {}", tensors), rounded, format}}, EventType::Finding, step,
        fmt::format(
            "At step {}, the {} of {} have {:.1f} bits of {} left in {}, and are on course to {} at about step {}.",
            step, tensors, layer, crossing.bitsLeft, grows ? "headroom" : "range", format.name(),
            grows ? "overflow" : "vanish", describeMagnitude(rounded)));
}

EventRecord lowHeadroomEvent(int64_t step, const LayerStatistics& layer) {
    const Format format = layer.policy.compute;
    return EventRecord::about(
        {layer.layer, StepPass::Forward, "", {FindingKind::LowHeadroom, "its values", layer.outputs.largest, format}},
        EventType::Finding, step,
        fmt::format("At step {}, a value in {} reached {}, and {} ends at {}.", step, layer.layer,
                    describeMagnitude(layer.outputs.largest), format.name(), describeMagnitude(format.largest())));
}

}  // namespace

bool isWithinForecastHorizon(double step, int64_t madeAt) {
    constexpr double kHorizon = 4;
    return step <= kHorizon * static_cast<double>(madeAt);
}

void RangeForecaster::add(const ProbeRecord& probe, bool scalesDynamically) {
    constexpr size_t kPointsForForecast = 3;
    overflow = vanishing = std::nullopt;
    bool isRunningOut = false;
    const auto follow = [&](const std::string& layer, StepPass pass, const ExponentCounts& values, Format format) {
        if (format.exponentBits >= kFloat32.exponentBits || values.counts.empty()) return;
        if (values.notFinite + values.overflowed > 0) return;  // It is too late for a forecast.
        Track& track = (pass == StepPass::Forward ? outputs : gradients)[layer];
        addPoint(track, probe.step, values);
        const std::optional<Crossing> crossing = crossingOf(track, format);
        if (!crossing) return;
        isRunningOut |= isWithinForecastHorizon(crossing->step, probe.step);
        // Two points a doubling apart are enough for a far forecast, which only keeps a verdict open.
        if (track.size() < kPointsForForecast &&
            (isWithinForecastHorizon(crossing->step, probe.step) || track.front().step == 0))
            return;
        std::optional<EventRecord>& earliest = crossing->kind == FindingKind::OverflowAhead ? overflow : vanishing;
        if (!earliest || crossing->step < earliest->finding.value_or(Finding{}).value)
            earliest = forecastEvent(probe.step, layer, pass, format, *crossing);
    };
    for (const LayerStatistics& layer : probe.layers) {
        follow(layer.layer, StepPass::Forward, layer.outputs, layer.policy.compute);
        if (!scalesDynamically) follow(layer.layer, StepPass::Backward, layer.gradients, layer.policy.gradientFormat());
        const double headroom = layer.headroom().value_or(INFINITY);
        if (!lowHeadroom && headroom >= 0 && headroom < 1) lowHeadroom = lowHeadroomEvent(probe.step, layer);
    }
    if (probe.step >= nextProbe) nextProbe = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(probe.step) + 1));
    if (isRunningOut) nextProbe = std::min(nextProbe, probe.step + std::max<int64_t>(probe.step / 4, 8));
}

}  // namespace mantissa
