#pragma once

#include <QColor>

#include "engine/diagnostics/probes/probe_record.h"

namespace mantissa {

/// Maps one measure's values to the colours of a heat map. The scale is linear for fractions, and otherwise
/// logarithmic.
class ColorScale {
public:
    /// The level of NaN and infinity, which lies above the colour ramp.
    static constexpr double kNonFiniteLevel = 2;

    /// Fits the scale to the values in these probes.
    ColorScale(const Measure& measure, std::span<const ProbeRecord> probes);

    /// Returns the value's position on the ramp, from 0 (harmless) to 1 (worst), or kNonFiniteLevel.
    double levelOf(double value) const;
    static QColor colorOf(double level);
    /// Returns the labels for the bottom and the top of the legend.
    std::pair<QString, QString> legendLabels() const;

private:
    const Measure* measure_;
    double lowest_ = 0, highest_ = 0;  // The range of the positive severities.
};

}  // namespace mantissa
