#pragma once

#include <QColor>

#include "engine/diagnostics/probes/probe_record.h"

namespace mantissa {

/// Turns one measure's values into colours, from calm to alarming.
class Shading {
public:
    /// The level of NaN and infinity, which lies above the ramp.
    static constexpr double kNotFinite = 2;

    /// Spans the values in these probes.
    Shading(const Measure& measure, std::span<const ProbeRecord> probes);

    /// From 0 to 1.
    double levelOf(double value) const;
    static QColor colorOf(double level);
    /// The values at the two ends.
    std::pair<QString, QString> ends() const;

private:
    /// What grows with harm.
    double harmOf(double value) const { return measure_->scale == Measure::Scale::Cosine ? 1 - value : value; }

    const Measure* measure_;
    double lowest_ = 0, highest_ = 0;  // Of the harm, where it is above 0.
};

}  // namespace mantissa
