#include "widgets/probes/shading.h"

#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

Shading::Shading(const Measure& measure, std::span<const ProbeRecord> probes) : measure_(&measure) {
    constexpr double kNarrowest = 10, kWidest = 1e12;  // A ramp over less would make much of nothing.
    lowest_ = INFINITY;
    for (const ProbeRecord& probe : probes) {
        for (const LayerFigures& layer : probe.layers) {
            const double harm = harmOf(measure.of(layer).value_or(NAN));
            if (harm > 0 && std::isfinite(harm))
                std::tie(lowest_, highest_) = std::pair(std::min(lowest_, harm), std::max(highest_, harm));
        }
    }
    lowest_ = highest_ == 0 ? 0 : std::max(lowest_, highest_ / kWidest);
    highest_ = std::max(highest_, lowest_ * kNarrowest);
}

double Shading::levelOf(double value) const {
    constexpr double kFaintest = 0.08;  // Anything at all differs from nothing.
    if (!std::isfinite(value)) return kNotFinite;
    const double harm = harmOf(value);
    if (harm <= 0) return 0;
    const double level =
        measure_->scale == Measure::Scale::Share ? harm : std::log(harm / lowest_) / std::log(highest_ / lowest_);
    return std::lerp(kFaintest, 1.0, std::clamp(level, 0.0, 1.0));
}

// Lightness changes steadily along each ramp, so it reads without telling hues apart.
QColor Shading::colorOf(double level) {
    if (level > 1) return theme().danger;
    using Ramp = std::array<QRgb, 5>;
    const Ramp ramp = theme().dark ? Ramp{0x262B36, 0x4B3478, 0xA2457F, 0xE8785A, 0xFBD98A}
                                   : Ramp{0xF4F1EA, 0xF9D69A, 0xEE8C62, 0xB9467F, 0x55287A};
    const double place = level * (ramp.size() - 1);
    const size_t below = std::min(static_cast<size_t>(place), ramp.size() - 2);
    return blend(ramp[below], ramp[below + 1], place - static_cast<double>(below));
}

std::pair<QString, QString> Shading::ends() const {
    if (measure_->scale == Measure::Scale::Share) return {"0%", "100%"};
    if (highest_ == 0) return {};
    return {qs(measure_->describe(harmOf(lowest_))), qs(measure_->describe(harmOf(highest_)))};
}

}  // namespace mantissa
