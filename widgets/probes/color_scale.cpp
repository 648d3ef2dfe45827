#include "widgets/probes/color_scale.h"

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

ColorScale::ColorScale(const Measure& measure, std::span<const ProbeRecord> probes) : measure_(&measure) {
    // These bound highest_ / lowest_. A narrower range would exaggerate small differences.
    constexpr double kMinRatio = 10, kMaxRatio = 1e12;
    lowest_ = INFINITY;
    for (const ProbeRecord& probe : probes) {
        for (const LayerStatistics& layer : probe.layers) {
            const double severity = measure_->severityOf(measure.of(layer).value_or(NAN));
            if (severity > 0 && std::isfinite(severity))
                std::tie(lowest_, highest_) = std::pair(std::min(lowest_, severity), std::max(highest_, severity));
        }
    }
    lowest_ = highest_ == 0 ? 0 : std::max(lowest_, highest_ / kMaxRatio);
    highest_ = std::max(highest_, lowest_ * kMinRatio);
}

double ColorScale::levelOf(double value) const {
    constexpr double kMinLevel = 0.08;  // Keeps any positive severity distinct from zero.
    if (!std::isfinite(value)) return kNonFiniteLevel;
    const double severity = measure_->severityOf(value);
    if (severity <= 0) return 0;
    const double level = measure_->scale == Measure::Scale::Fraction
                             ? severity
                             : std::log(severity / lowest_) / std::log(highest_ / lowest_);
    return std::lerp(kMinLevel, 1.0, std::clamp(level, 0.0, 1.0));
}

// Lightness is monotonic along each ramp, so it can be read without telling hues apart.
QColor ColorScale::colorOf(double level) {
    if (level > 1) return theme().danger;
    using Ramp = std::array<QRgb, 5>;
    const Ramp ramp = theme().dark ? Ramp{0x262B36, 0x4B3478, 0xA2457F, 0xE8785A, 0xFBD98A}
                                   : Ramp{0xF4F1EA, 0xF9D69A, 0xEE8C62, 0xB9467F, 0x55287A};
    const double position = level * (ramp.size() - 1);
    const size_t below = std::min(static_cast<size_t>(position), ramp.size() - 2);
    return blend(ramp[below], ramp[below + 1], position - static_cast<double>(below));
}

std::pair<QString, QString> ColorScale::legendLabels() const {
    if (measure_->scale == Measure::Scale::Fraction) return {"0%", "100%"};
    if (highest_ == 0) return {};
    return {qs(measure_->describe(measure_->valueOf(lowest_))), qs(measure_->describe(measure_->valueOf(highest_)))};
}

}  // namespace mantissa
